// The queue of uploads. Every file ends as sent, or as left out with a reason.
//
// An upload is {key, title, inbox, status, waiting, total, added, known, leftOut, notes, changes}.
// `waiting` holds {file, path, to}, where `to` is the file's class as it was when it was dropped.
import { call, form } from "./api.js";
import { expecting, fail, learned, undo } from "./changes.js";
import { choose } from "./dialogs.js";
import { h } from "./dom.js";
import { onUpdate, serial, state, update } from "./state.js";
import { refresh } from "./sync.js";
import { button, panel, quiet, row } from "./widgets.js";
import { counted, megabytes, noun, quoted, sentence } from "./words.js";

const BATCH_FILES = 8;
const BATCH_BYTES = 16 * 2 ** 20;
const LABEL_FILES = 32;
const LISTED = 200;
const REFUSED_FOR_CONTENT = [400, 413, 422];

function edit(key, changes) {
  const edited = (one) => (one.key === key ? { ...one, ...changes(one) } : one);
  update({ uploads: state.uploads.map(edited) });
}

const isList = ({ path }) =>
  state.model.limits.list_suffixes.some((end) => path.toLowerCase().endsWith(end));

const reasons = (files, reason) => files.map(({ path }) => `${path}: ${reason}`);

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
  const {
    labels,
    left_out: leftOut,
    notes,
  } = await call("POST", "plan", { body, query: { labelled } });
  const taken = inFolders
    .filter(({ path }) => Object.hasOwn(labels, path))
    .map((one) => ({ ...one, label: labels[one.path] }));
  return { taken: [...loose, ...taken], leftOut, notes };
}

async function planned(files, start, labelled = true) {
  try {
    await start(await plan(files, labelled));
  } catch (error) {
    fail(`Nothing was uploaded from ${files[0].path.split("/")[0]}. ${sentence(error.message)}`);
  }
}

export const addToInbox = (files) =>
  planned(files, (found) => enqueue("To the inbox", found, true), false);

export const teachClass = (to, classes, files) =>
  planned(files, async (found) => {
    const labels = new Set(found.taken.map(({ label }) => label).filter(Boolean));
    if (labels.size > 1) {
      const [apart, together] = [`As ${labels.size} classes`, `All as ${quoted(to.label)}`];
      const question = `That holds ${labels.size} class folders. How should they be taught?`;
      const choice = await choose(question, together, apart);
      if (choice !== together) return choice && enqueueByLabel(classes, found);
    }
    const taken = found.taken.map((one) => ({ ...one, to }));
    enqueue(`To ${quoted(to.label)}`, { ...found, taken });
  });

/** Teach folders, zips and lists under the labels that they carry. */
export const teachLabelled = (classes, files) =>
  planned(files, (found) => enqueueByLabel(classes, found));

function enqueueByLabel(classes, found) {
  const byLabel = new Map(classes.map((one) => [one.label, one]));
  const taken = found.taken.map((one) => ({
    ...one,
    to: one.label ? (byLabel.get(one.label) ?? { label: one.label }) : null,
  }));
  const sources = [...new Set(taken.map(({ path }) => path.split("/")[0]))];
  const title = sources.length === 1 ? `From ${sources[0]}` : "From folders and lists";
  enqueue(title, { ...found, taken });
}

function enqueue(title, { taken, leftOut, notes }, inbox = false) {
  const limit = state.model.limits.file_bytes;
  const unreadable = taken.filter(({ file }) => !file);
  const tooLarge = taken.filter(({ file }) => file?.size > limit);
  const waiting = taken.filter(({ file }) => file && file.size <= limit);
  const upload = {
    key: serial(),
    title,
    inbox,
    status: "running",
    waiting,
    total: waiting.length,
    added: 0,
    known: 0,
    leftOut: [
      ...leftOut,
      ...reasons(unreadable, "the browser cannot read it"),
      ...reasons(tooLarge, `larger than the server's limit of ${megabytes(limit)}`),
    ],
    notes,
    changes: [],
  };
  update({ uploads: [upload, ...state.uploads] });
}

/** The next few files of one class, within a size that any proxy should pass. */
function nextBatch([first, ...rest]) {
  const batch = [first];
  let bytes = first.file.size;
  for (const one of rest.slice(0, BATCH_FILES - 1)) {
    bytes += one.file.size;
    if (first.alone || bytes > BATCH_BYTES || one.to?.label !== first.to?.label) break;
    batch.push(one);
  }
  return batch;
}

/** A lone bad photo is refused in plainer words if it is not to be skipped. */
const mayHoldSeveral = (batch) =>
  batch.length > 1 || isList(batch[0]) || batch[0].path.toLowerCase().endsWith(".zip");

async function send({ key, inbox, waiting }) {
  const batch = nextBatch(waiting);
  const { to } = batch[0];
  const rest = (upload) => upload.waiting.slice(batch.length);
  const fields = to ? { label: to.label, expect: expecting(to.id ? [to] : []) } : {};
  try {
    const body = form(batch, inbox ? {} : { ...fields, skip_bad: mayHoldSeveral(batch) });
    const answer = await call("POST", inbox ? "inbox" : "learn", { body });
    // A class that this batch made is from now on known by its id, like any other.
    const made = to && !to.id && { ...to, id: answer.class_ids[to.label] };
    const bound = (one) => (made && one.to?.label === to.label ? { ...one, to: made } : one);
    edit(key, (upload) => ({
      waiting: rest(upload).map(bound),
      added: upload.added + (inbox ? answer.added : learned(answer)),
      known: upload.known + answer.already_known,
      leftOut: [...upload.leftOut, ...answer.skipped],
      notes: [...upload.notes, ...(answer.conflicts ?? []), ...answer.notes],
      changes: answer.change ? [...upload.changes, answer.change] : upload.changes,
    }));
  } catch (error) {
    edit(key, (upload) => afterRefusal(upload, batch, error));
  }
}

function afterRefusal({ waiting, leftOut }, batch, { status, message }) {
  const rest = waiting.slice(batch.length);
  if (REFUSED_FOR_CONTENT.includes(status)) {
    // One file can spoil a batch. Sent singly, each gets its own answer.
    if (batch[1]) return { waiting: [...batch.map((one) => ({ ...one, alone: true })), ...rest] };
    const named = message.includes(batch[0].path) ? [message] : reasons(batch, message);
    return { waiting: rest, leftOut: [...leftOut, ...named] };
  }
  if (status === 409 && batch[0].to) {
    // Their class has changed, and they must go to no other.
    const orphaned = (one) => one.to?.label === batch[0].to.label;
    return {
      waiting: waiting.filter((one) => !orphaned(one)),
      leftOut: [...leftOut, ...reasons(waiting.filter(orphaned), message)],
    };
  }
  const doubt = status ? "" : ` The first ${counted(batch.length, "file")} below may have arrived.`;
  return { status: "stopped", why: sentence(message) + doubt };
}

const isRunning = ({ status, waiting }) => status === "running" && waiting.length > 0;
let sending = null;
let turns = 0;

// Uploads take turns, so that a capture does not wait behind a thousand photos.
onUpdate(async ({ uploads }) => {
  const running = uploads.filter(isRunning);
  if (sending || !running.length) return;
  const upload = running[turns++ % running.length];
  sending = upload.key;
  await send(upload);
  sending = null;
  refresh();
  update();
});

export const uploading = ({ uploads }) => uploads.some(isRunning);

// A browser cannot reopen files after a reload, so only the account of them is kept.
addEventListener("pagehide", () => {
  const accounts = state.uploads.map((upload) => ({
    ...upload,
    waiting: [],
    leftOut: [
      ...upload.leftOut,
      ...reasons(upload.waiting, "not confirmed before the page was closed; add it again"),
    ],
  }));
  sessionStorage.setItem("uploads", JSON.stringify(accounts));
});
const restored = JSON.parse(sessionStorage.getItem("uploads") ?? "[]");
update({ uploads: restored.map((upload) => ({ ...upload, key: serial() })) });

async function undoAll({ key, changes }) {
  edit(key, () => ({ changes: [] }));
  for (let left = changes.length; left > 0; left--) {
    if (!(await undo(changes[left - 1]))) {
      return edit(key, () => ({ changes: changes.slice(0, left) }));
    }
  }
  edit(key, () => ({ status: "undone" }));
}

function details(summary, lines, open = false) {
  if (!lines.length) return null;
  const save = () => {
    const href = URL.createObjectURL(new Blob([lines.join("\n")]));
    Object.assign(document.createElement("a"), { href, download: "left-out.txt" }).click();
  };
  return h(
    "details",
    { open },
    h("summary", {}, summary),
    h(
      "ul",
      { tabindex: 0 },
      lines.slice(0, LISTED).map((line) => h("li", {}, line)),
    ),
    lines.length > LISTED && button("Save the whole list", save),
  );
}

function uploadRow(model, upload) {
  const { key, title, status, waiting, total, added, known, leftOut, notes, changes } = upload;
  const running = isRunning(upload);
  const settled = !running && sending !== key;
  const set = (changed) => () => edit(key, () => changed);
  const clear = () => update({ uploads: state.uploads.filter((one) => one.key !== key) });
  const verb = status === "undone" ? "taught, then undone" : upload.inbox ? "added" : "taught";
  const outcome = `${counted(added, noun(model))} ${verb}${known ? `, ${known} already there` : ""}.`;
  const unsent = running ? [] : waiting.map(({ path }) => path);
  return h(
    "li",
    { key, class: "upload" },
    row(
      h("p", {}, h("b", {}, title), `: ${outcome}`),
      running && h("progress", { max: total, value: total - waiting.length, "aria-label": title }),
      running && button("Cancel", set({ status: "stopped", why: "Cancelled." })),
      unsent.length > 0 && button("Retry", set({ status: "running" })),
      settled && changes.length > 0 && button("Undo", () => undoAll(upload)),
      settled && button("Clear", clear),
    ),
    unsent.length > 0 && h("p", { class: "failed" }, upload.why),
    details(`${counted(unsent.length, "file")} not sent`, unsent),
    details(`${counted(leftOut.length, "file")} left out`, leftOut, true),
    details(counted(notes.length, "note"), notes, true),
  );
}

export function uploadsView({ uploads, model }) {
  if (!uploads.length) return null;
  const clean = (one) => !(one.waiting.length || one.leftOut.length || one.notes.length);
  const clearClean = () => update({ uploads: state.uploads.filter((one) => !clean(one)) });
  return panel(
    "uploads",
    "Uploads",
    h(
      "ul",
      {},
      uploads.map((upload) => uploadRow(model, upload)),
    ),
    uploads.filter(clean).length > 1 &&
      row(quiet("Uploads stay listed until cleared."), button("Clear finished", clearClean)),
  );
}
