// The queue of uploads. Every file ends as sent, or as left out with a reason.
//
// A lesson's files go in parts, and land as one change at the end. The inbox takes each part as it
// comes. An upload's `status` is "running", "stopped" or "ended". What it has done to the model is
// the server's to say, by its `action`.
import { call, form } from "./api.js";
import { attempt, fail, say, tell } from "./changes.js";
import { onUpdate, state, update } from "./state.js";
import { refresh } from "./sync.js";
import { keepAcrossReloads, newToken } from "./tab.js";
import { megabytes, plain, sentence } from "./words.js";

export const BATCH_BYTES = 16 * 2 ** 20;
const BATCH_FILES = 8;
const KEPT_UPLOADS = 20;
const KEPT_LINES = 1000;
const REFUSED_FOR_CONTENT = [400, 413, 422];

const find = (action) => state.uploads.find((one) => one.action === action);

export function edit(action, changes) {
  const edited = (one) => (one.action === action ? { ...one, ...changes } : one);
  const isSpent = (one) => one.status === "ended" && !one.leftOut.length && !one.notes.length;
  update({ uploads: state.uploads.map(edited).filter((one) => !isSpent(one)) });
}

const reasons = (files, reason) => files.map(({ path }) => `${path}: ${reason}`);

/** `taken` holds {file, path, label, columns}. */
export function enqueue(title, { taken, leftOut, notes }, { inbox = false, expect = {} } = {}) {
  const limit = state.model.limits.file_bytes;
  const unreadable = taken.filter(({ file }) => !file);
  const tooLarge = taken.filter(({ file }) => file?.size > limit);
  const start = {
    waiting: taken.filter(({ file }) => file && file.size <= limit),
    parts: 0,
    leftOut: [
      ...leftOut,
      ...reasons(unreadable, "the browser cannot read it"),
      ...reasons(tooLarge, `larger than the server's limit of ${megabytes(limit)}`),
    ],
    notes,
  };
  const action = newToken();
  const upload = { ...start, start, action, title, inbox, expect, status: "running" };
  const ended = state.uploads.filter(({ status }) => status === "ended").slice(KEPT_UPLOADS);
  update({ uploads: [upload, ...state.uploads.filter((one) => !ended.includes(one))] });
  attempt(action, () => cancel(action));
}

/** The next few files with the same columns, within a size that any proxy should pass. */
function nextBatch([first, ...rest]) {
  const batch = [first];
  let bytes = first.file.size;
  for (const one of rest.slice(0, BATCH_FILES - 1)) {
    bytes += one.file.size;
    if (first.alone || bytes > BATCH_BYTES || one.columns !== first.columns) break;
    batch.push(one);
  }
  return batch;
}

async function sendPart({ action, inbox, waiting, parts, leftOut, notes }) {
  const batch = nextBatch(waiting);
  const rest = waiting.slice(batch.length);
  const labels = inbox ? [] : batch.map(({ label }) => label ?? "");
  // The person has just been shown which columns are taken.
  const isNews = (line) => !(batch[0].columns && line.includes(": taking texts from "));
  const body = form(batch, { ...batch[0].columns, labels });
  try {
    const answer = await call("POST", inbox ? "inbox" : `lessons/${action}/${parts}`, {
      body,
      action,
    });
    return {
      waiting: rest,
      parts: parts + 1,
      leftOut: [...leftOut, ...answer.skipped.map(plain)],
      notes: [...new Set([...notes, ...answer.notes.filter(isNews).map(plain)])],
    };
  } catch (error) {
    if (!REFUSED_FOR_CONTENT.includes(error.status)) throw error;
    // One file can spoil a batch. Sent singly, each gets its own answer.
    if (batch[1]) return { waiting: [...batch.map((one) => ({ ...one, alone: true })), ...rest] };
    const { message } = error;
    const named = message.includes(batch[0].path) ? [message] : reasons(batch, message);
    return { waiting: rest, leftOut: [...leftOut, ...named] };
  }
}

async function land({ action, title, inbox, parts, expect, leftOut, notes }) {
  const refuse = (why) => {
    fail(`Nothing was ${inbox ? "added" : "taught"} from ${title}: ${sentence(why)}`);
    return { status: "ended" };
  };
  if (!parts) return refuse(leftOut[0] ?? "It holds no files");
  try {
    const request = { body: { parts, expect }, action };
    const lesson = inbox ? { notes: [] } : await call("POST", `lessons/${action}`, request);
    await tell(action);
    return { status: "ended", notes: [...notes, ...lesson.notes.map(plain)] };
  } catch (error) {
    if (![409, 422].includes(error.status)) throw error;
    discard(action);
    return refuse(error.message);
  }
}

const discard = (action) => call("DELETE", `lessons/${action}`).catch(() => null);

async function advance(upload) {
  try {
    edit(upload.action, await (upload.waiting.length ? sendPart(upload) : land(upload)));
  } catch (error) {
    const afresh = error.status === 404 ? upload.start : {};
    if (find(upload.action)?.status !== "running") return;
    edit(upload.action, { ...afresh, status: "stopped", why: sentence(error.message) });
  }
  if (upload.inbox) refresh();
}

let sending = null;
let turns = 0;

// Uploads take turns, so that one photo does not wait behind a thousand.
onUpdate(async ({ uploads, model }) => {
  // The answer was lost, but the lesson has landed.
  const landed = uploads.find((u) => u.status === "stopped" && !u.inbox && model.actions[u.action]);
  if (landed) edit(landed.action, { status: "running" });
  const running = uploads.filter(({ status }) => status === "running");
  if (sending || !running.length) return;
  const upload = running[turns++ % running.length];
  sending = { action: upload.action, done: advance(upload) };
  await sending.done;
  sending = null;
  update();
});

/** Resolves to true if that leaves nothing of it on the server. */
export async function cancel(action) {
  const upload = find(action);
  if (!upload || upload.status === "ended") return false;
  const isHarmless = !upload.inbox && upload.waiting.length > 0;
  update({ uploads: state.uploads.filter((one) => one !== upload) });
  if (isHarmless) say(`Cancelled. Nothing was taught from ${upload.title}.`);
  const inFlight = sending?.action === action && sending.done;
  if (!isHarmless) await Promise.resolve(inFlight).then(() => tell(action));
  if (!upload.inbox) Promise.resolve(inFlight).then(() => discard(action));
  return isHarmless;
}

export const uploading = ({ uploads }) => uploads.some(({ status }) => status !== "ended");

// A browser cannot reopen files after a reload, so only the account of them is kept.
keepAcrossReloads("uploads", ({ uploads }) =>
  uploads.map(({ action, title, status, leftOut, notes }) => ({
    action,
    title,
    status: "ended",
    leftOut: leftOut.slice(0, KEPT_LINES),
    notes: status === "ended" ? notes : ["the page was closed before this was confirmed"],
  })),
);
