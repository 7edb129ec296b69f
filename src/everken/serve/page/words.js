// Wording and searching.

const NOUNS = { photos: "photo", text: "text" };
const SHOWN_CHARACTERS = 40;

/** The label under which the model keeps strangers. They are no class, and never an answer. */
export const STRANGERS = "(none of these)";

/** What this model's examples are called. */
export const noun = (model) => NOUNS[model.reads] ?? "example";

export const counted = (count, one, many = `${one}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
export const percent = (share, decimals = 0) => `${(100 * share).toFixed(decimals)}%`;
export const megabytes = (bytes) => `${Math.ceil(bytes / 1e6).toLocaleString("en")} MB`;
export const quoted = (text) => `“${text}”`;
export const named = ({ label }) => (label === STRANGERS ? "none of these" : quoted(label));
export const listed = (parts) => new Intl.ListFormat("en-GB").format(parts);
export const sentence = (text) => (/[.?!]$/.test(text) ? text : `${text}.`);

/** A typed name as the server will store it. */
export const asLabel = (typed) =>
  typed
    .replace(/[\u00a0\u202f]/g, " ")
    .replace(/[\u200b\ufeff]/g, "")
    .normalize("NFC")
    .trim();

/** The server's account of an action. */
export const standing = ({ status, sentence }) =>
  status === "undone" || status === "removed" ? `Undone: ${sentence}` : sentence;

/** What to do here, where the server's advice is an option of the command. The first fit counts. */
const REMEDIES = [
  [/`root`/, "add those photos to the inbox, where tuning finds them"],
  [/`minutes`/, "allow more time"],
  [/`merge`/, "Merge joins the two"],
  [/`split`/, "drop just the folder that you mean"],
  [/`(text|path|label)_column`/, "head its columns text or path, and label"],
  [/`label_depth`/, "Merge joins classes that are the same"],
  [/`label`/, "drop it on its class"],
  [/`reencode`/, "other languages need a model that was started for them"],
  [/`on`/, "teach it more"],
  [/try again/, "try again"],
];

/** One of the server's messages, without the options and commands that only it and Python have. */
export const plain = (text) =>
  text
    .replace(/; [^;]*the `\w+` option[^;]*/g, (advice) => {
      const remedy = REMEDIES.find(([pattern]) => pattern.test(advice));
      return remedy ? `; ${remedy[1]}` : "";
    })
    .replace(/ with `learn`$/, "")
    .replace(/\b[0-9a-f]{16} \((.*?), as (.*?)\)/g, "$1 as $2")
    .replace(/`(tune|audit|sort|undo)`/g, "$1");

/** The server's notes start in lower case. */
export const note = (text) => sentence(text[0].toUpperCase() + plain(text).slice(1));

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
