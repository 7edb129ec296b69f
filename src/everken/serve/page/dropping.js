// What to make of files that were dropped or picked: which to take, as what, and what to ask first.
import { call, form } from "./api.js";
import { expecting, fail } from "./changes.js";
import { choose } from "./dialogs.js";
import { state } from "./state.js";
import { askForColumns } from "./tables.js";
import { BATCH_BYTES, enqueue } from "./uploads.js";
import { named, plain, sentence } from "./words.js";

const LABEL_FILES = 32;

const endsWith = ({ path }, endings) => endings.some((end) => path.toLowerCase().endsWith(end));
const isList = (one) => endsWith(one, state.model.limits.list_suffixes);
const isSendable = ({ file }) => file && file.size <= state.model.limits.file_bytes;

/** The lists nearest the top, as many as one request can take. The server notes any that it lacks. */
function labelFiles(files) {
  const depth = ({ path }) => path.split("/").length;
  let room = state.model.limits.file_bytes - BATCH_BYTES;
  const fits = ({ file }) => {
    room -= file.size;
    return room >= 0;
  };
  const lists = files.filter((one) => one.file && isList(one));
  return lists
    .sort((a, b) => depth(a) - depth(b))
    .slice(0, LABEL_FILES)
    .filter(fits);
}

/** Ask the server which files of the dropped folders the command would take, and as what. */
async function plan(files, labelled) {
  const inFolders = files.filter(({ path }) => path.includes("/"));
  const loose = files.filter(({ path }) => !path.includes("/"));
  if (!inFolders.length) return { taken: loose, leftOut: [], notes: [] };
  const body = form(labelFiles(inFolders));
  body.append("paths", new Blob([inFolders.map(({ path }) => path).join("\0")]));
  const found = await call("POST", "plan", { body, query: { labelled } });
  const taken = inFolders
    .filter(({ path }) => Object.hasOwn(found.labels, path))
    .map((one) => ({ ...one, label: found.labels[one.path] }));
  const [leftOut, notes] = [found.left_out.map(plain), found.notes.map(plain)];
  return { taken: [...loose, ...taken], leftOut, notes };
}

function preview({ file, path }) {
  const body = new FormData();
  body.append("file", file, path);
  return call("POST", "preview", { body });
}

/** Each table with its columns. Tables with the same headings share one question. */
async function withColumns(files, labelled, to) {
  const answers = new Map();
  const taken = [];
  for (const one of files.filter(({ path }) => !/(^|\/)\./.test(path))) {
    // A file that cannot be read is sent all the same, and is then listed with its reason.
    const { table } = isList(one) && isSendable(one) ? await preview(one).catch(unreadable) : {};
    const headings = JSON.stringify(table?.headings);
    if (table?.rows.length && !answers.has(headings)) {
      const chosen = await askForColumns(one.path, table, labelled, to);
      if (!chosen) return null;
      answers.set(headings, chosen);
    }
    taken.push({ ...one, ...answers.get(headings) });
  }
  return { taken, leftOut: [], notes: [] };
}

function unreadable(error) {
  if (error.status !== 422) throw error;
  return {};
}

async function receive(files, { labelled, to }, start) {
  try {
    const readsText = state.model.reads === "text";
    const found = await (readsText ? withColumns(files, labelled, to) : plan(files, labelled));
    if (found) await start(found);
  } catch (error) {
    fail(`Nothing was uploaded from ${origin(files)}: ${sentence(error.message)}`);
  }
}

function origin(files) {
  const names = [...new Set(files.map(({ path }) => path.split("/")[0]))];
  return names.length === 1 ? names[0] : `${names[0]} and ${names.length - 1} more`;
}

export const addToInbox = (files) =>
  receive(files, { labelled: false }, (found) => enqueue(origin(files), found, { inbox: true }));

/** Teach folders, zips and tables under the labels that they carry. */
export const teachLabelled = (files) =>
  receive(files, { labelled: true }, (found) => enqueue(origin(files), found));

/** Those of folders and zips. A table's were asked about with its columns. */
async function labelsAmong(files) {
  const labels = files.filter((one) => !one.columns).map(({ label }) => label);
  for (const zip of files.filter((one) => endsWith(one, [".zip"]) && isSendable(one))) {
    labels.push(...((await preview(zip).catch(unreadable)).labels ?? []));
  }
  return new Set(labels.filter(Boolean));
}

export const teachClass = (to, files) =>
  receive(files, { labelled: true, to }, async (found) => {
    const { size } = await labelsAmong(found.taken);
    if (size > 1) {
      const [apart, together] = [`As ${size} classes`, `All as ${named(to)}`];
      const question = `That holds ${size} classes. How should they be taught?`;
      const choice = await choose(question, [together, apart]);
      if (choice !== together) return choice && enqueue(origin(files), found);
    }
    const taken = found.taken.map((one) => (one.columns ? one : { ...one, label: to.label }));
    enqueue(origin(files), { ...found, taken }, { expect: expecting([to]) });
  });
