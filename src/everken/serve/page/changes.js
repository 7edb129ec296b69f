// Changing the model or the inbox, and taking that back. Each action has a token, by which the
// server says how it stands.
import { call } from "./api.js";
import { onUpdate, serial, state, update } from "./state.js";
import { refresh } from "./sync.js";
import { newToken } from "./tab.js";
import { named, sentence, shortName } from "./words.js";

const FAILURE_READ_MS = 8000;

/**
 * What the server must check before it acts: that each class still has the label and id that were
 * shown, and that each example is still where it was shown (a null label for an untaught one). A new
 * class has no id, and a colleague may have made it meanwhile.
 */
export const expecting = (classes, examples = []) => ({
  classes: Object.fromEntries(classes.filter(({ id }) => id).map(({ label, id }) => [label, id])),
  examples: Object.fromEntries(examples.map(({ id, label }) => [id, label])),
});

/** With the token of an `action`, the failure goes once the server turns out to have done it. */
export function fail(text, action = null) {
  const others = state.failures.filter((one) => one.text !== text);
  update({
    notice: null,
    remark: null,
    failures: [{ key: serial(), text, action, at: Date.now() }, ...others],
  });
}

export const say = (remark) => update({ notice: null, remark });

/** Show how the action stands, in place of any failure that there has been time to read. */
export function tell(action) {
  const failures = state.failures.filter(({ at }) => Date.now() - at < FAILURE_READ_MS);
  update({ notice: action, remark: null, failures });
  return refresh();
}

let turn = Promise.resolve();

/** Requests go one at a time, in the order of the person's actions. */
function inTurn(work) {
  update({ unanswered: state.unanswered + 1 });
  const done = turn.then(work).finally(() => update({ unanswered: state.unanswered - 1 }));
  turn = done.catch(() => null);
  return done;
}

/** The last thing that the person tried, which may have failed or be under way. */
let attempted = null;

/** `withdraw` resolves to true if it has stopped the action before the server did any of it. */
export function attempt(action, withdraw = null) {
  attempted = { action, withdraw };
}

onUpdate(({ model }) => {
  const status = model?.actions?.[attempted?.action]?.status;
  if (status && status !== "nothing") attempted.confirmed = true;
});

function refused(what, error, action) {
  if (error.status) fail(`Could not ${what}: ${sentence(error.message)}`);
  else fail(`No answer to the request to ${what}.`, action);
  return refresh();
}

/**
 * Make the change `what`, as in "move a.jpg to “pear”". Resolves to the server's answer, or to null
 * if it failed. `explain(error)` resolves to true if it has dealt with a refusal.
 */
export const change = (what, method, path, { explain, withdraw, ...request } = {}) =>
  inTurn(async () => {
    const action = newToken();
    attempt(action, withdraw);
    try {
      const answer = await call(method, path, { ...request, action });
      if (answer.change === null) say("That was so already, and nothing changed.");
      else tell(action);
      return answer;
    } catch (error) {
      if (!(await explain?.(error))) refused(what, error, action);
      return null;
    }
  });

async function turnAround(action, redo) {
  try {
    const answer = await call("POST", "actions/undo", { body: { action, redo } });
    if (answer.item) update({ returning: answer.item });
    if (redo) attempt(action);
    await tell(answer.action);
  } catch (error) {
    if (error.status === 404 && action && !redo) say("Your last action left nothing to undo.");
    else if (error.status) await refused(redo ? "redo that" : "undo that", error);
    else fail(`No answer to the request to ${redo ? "redo" : "undo"}. History shows what stands.`);
  }
}

export const redo = (action) => inTurn(() => turnAround(action, true));

export const undo = (action) =>
  inTurn(() => {
    if (attempted?.action === action) attempted = null;
    return turnAround(action, false);
  });

/** What the server offers to undo. But it must not reach past an attempt that came to nothing. */
export const undoLast = () =>
  inTurn(async () => {
    const last = attempted;
    if (!(await last?.withdraw?.())) {
      const { action = null } = (last && !last.confirmed ? last : state.model.undoable) ?? {};
      await turnAround(action, false);
    }
    if (attempted === last) attempted = null;
  });

/** Take `example` out of the class `from` only, though others may hold it too. */
export function move(example, from, to) {
  const expect = expecting([from, to], [{ id: example.id, label: from.label }]);
  const body = { id: example.id, label: to.label, old: from.label, expect };
  return change(`move ${shortName(example)} to ${named(to)}`, "POST", "relabel", { body });
}

export function rename(old, to) {
  const body = {
    old: old.label,
    new: to.label,
    merge: Boolean(to.id),
    expect: expecting([to, old]),
  };
  return change(`${to.id ? "merge" : "rename"} ${named(old)}`, "POST", "rename", { body });
}
