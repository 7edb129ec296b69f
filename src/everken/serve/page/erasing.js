// Questions that erase. Each names what the server would erase, and is void if that changes.
import { call } from "./api.js";
import { change, expecting, fail } from "./changes.js";
import { choose } from "./dialogs.js";
import { examplePicture } from "./pictures.js";
import { state } from "./state.js";
import { counted, listed, named, noun, sentence, shortName } from "./words.js";

function besides({ from_history: earlier, from_inbox: waiting, tuning }, what) {
  const others = [
    earlier > 0 && `${counted(earlier, what)} that only the history holds`,
    waiting > 0 && `${counted(waiting, "item")} of the inbox`,
    tuning && "the tuning",
  ].filter(Boolean);
  return others.length ? ` This also erases ${listed(others)}.` : "";
}

async function erase({ what, path, label, example, expect, question, verb }) {
  let extent;
  try {
    extent = await call("GET", "erasure", { query: { label, example: example?.id } });
  } catch (error) {
    return fail(`Could not ${what}: ${sentence(error.message)}`);
  }
  const count = extent.examples[label] ?? 0;
  const words = `${question(count)}${besides(extent, noun(state.model))} It cannot be undone.`;
  if (!(await choose(words, [verb], example && examplePicture(example)))) return null;
  const query = { label, expect: JSON.stringify({ ...expect, erasure: extent.fingerprint }) };
  return await change(what, "DELETE", path, { query });
}

export const askToDelete = (one, model) =>
  erase({
    what: `delete ${named(one)}`,
    path: "classes",
    label: one.label,
    expect: expecting([one]),
    question: (count) => `Delete ${named(one)} and forget its ${counted(count, noun(model))}?`,
    verb: "Delete",
  });

/** `staying` are other examples that must still be there, such as the first of two copies. */
export const askToForget = (example, from, staying = []) =>
  erase({
    what: `forget ${shortName(example)}`,
    path: `examples/${example.id}`,
    label: from.label,
    example,
    expect: expecting([from], [{ id: example.id, label: from.label }, ...staying]),
    question: () => `Forget ${shortName(example)} from ${named(from)}?`,
    verb: "Forget",
  });

export async function askToEmpty(model) {
  const { total, tables, fingerprint } = model.inbox;
  const parts = [counted(total, noun(model)), ...tables.map(({ name }) => `the table ${name}`)];
  const question =
    `Remove ${listed(parts)} from the inbox? What was taught stays in the model. ` +
    "It cannot be undone.";
  if (!(await choose(question, ["Empty"]))) return null;
  return await change("empty the inbox", "DELETE", "inbox", { query: { fingerprint } });
}
