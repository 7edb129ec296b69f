// Wording and searching.

const NOUNS = { photos: "photo", text: "text" };
const SHOWN_CHARACTERS = 40;

/** The label under which the model keeps strangers. They are no class, and never an answer. */
export const STRANGERS = "(none of these)";

/** What this model's examples are called. */
export const noun = (model) => NOUNS[model.reads] ?? "example";

export const counted = (count, one, many = `${one}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const megabytes = (bytes) => `${Math.ceil(bytes / 1e6).toLocaleString("en")} MB`;
export const quoted = (text) => `“${text}”`;
export const sentence = (text) => (/[.?!]$/.test(text) ? text : `${text}.`);

/** The server's notes start in lower case. */
export const note = (text) => sentence(text[0].toUpperCase() + text.slice(1));

export function shortName({ source, text }) {
  if (!text) return source.split(/[\\/]/).pop();
  return quoted(text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text);
}

/** Without case, accents or punctuation, so that "granny smith" finds Granny-Smith. */
const folded = (text) =>
  text
    .normalize("NFKD")
    .replace(/\p{Diacritic}/gu, "")
    .toLowerCase()
    .replace(/[\p{P}\s]+/gu, " ")
    .trim();

const foldedLabels = new WeakMap();

/** The classes that hold every word typed: an exact match, then those that begin so, then others. */
export function matching(classes, typed) {
  const sought = folded(typed);
  if (!sought) return classes.filter(({ label }) => label.includes(typed.trim()));
  if (!foldedLabels.has(classes)) {
    foldedLabels.set(
      classes,
      classes.map(({ label }) => folded(label)),
    );
  }
  const words = sought.split(" ");
  const ranks = [[], [], [], []];
  foldedLabels.get(classes).forEach((label, place) => {
    const one = classes[place];
    if (one.label === typed) ranks[0].push(one);
    else if (label === sought) ranks[1].push(one);
    else if (label.startsWith(sought)) ranks[2].push(one);
    else if (words.every((word) => label.includes(word))) ranks[3].push(one);
  });
  return ranks.flat();
}
