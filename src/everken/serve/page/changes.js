// Changing the model, and saying truthfully how it went.
import { call } from "./api.js";
import { h } from "./dom.js";
import { serial, state, update } from "./state.js";
import { refresh } from "./sync.js";
import { button, quiet } from "./widgets.js";
import { note, quoted, sentence, shortName } from "./words.js";

/**
 * What the server must check before it acts: that each class still has the label and id that were
 * shown (a null id for a class that must be new), and that each example is still where it was shown
 * (a null label for one that must be untaught).
 */
export const expecting = (classes, examples = []) => ({
  classes: Object.fromEntries(classes.map(({ label, id }) => [label, id])),
  examples: Object.fromEntries(examples.map(({ id, label }) => [id, label])),
});

export function fail(text) {
  update({ notice: null, failures: [...state.failures, { key: serial(), text }] });
}

/**
 * Make a change, named by `attempt`, as in "move a.jpg to “pear”". `succeeded` turns the server's
 * answer into a message. Resolves to that answer, or to null if it failed.
 */
export async function change(attempt, send, succeeded) {
  update({ unanswered: state.unanswered + 1 });
  try {
    const answer = await send();
    const notes = answer.forgotten && answer.notes;
    update({ notice: { key: serial(), text: succeeded(answer), change: answer.change, notes } });
    return answer;
  } catch (error) {
    fail(
      error.status
        ? `Could not ${attempt}. ${sentence(error.message)}`
        : `No answer to the request to ${attempt}. History shows whether it was done.`,
    );
    return null;
  } finally {
    update({ unanswered: state.unanswered - 1 });
    refresh();
  }
}

export const undo = (id) =>
  change(
    `undo change ${id}`,
    async () => {
      const entry = await call("POST", "undo", { body: { id } });
      return { summary: entry.summary, change: entry.id };
    },
    (answer) => sentence(answer.summary),
  );

export const learned = (lesson) => Object.values(lesson.added).reduce((sum, n) => sum + n, 0);

/** Take `example` out of the class `from` only, though others may hold it too. */
export function move(example, from, to) {
  const expect = expecting([from, to], [{ id: example.id, label: from.label }]);
  const body = { id: example.id, label: to.label, old: from.label, expect };
  return change(
    `move ${shortName(example)} to ${quoted(to.label)}`,
    () => call("POST", "relabel", { body }),
    ({ label }) => `Moved ${shortName(example)} from ${quoted(from.label)} to ${quoted(label)}.`,
  );
}

export function forget(example, from) {
  const expect = JSON.stringify(expecting([from], [{ id: example.id, label: from.label }]));
  return change(
    `forget ${shortName(example)}`,
    () => call("DELETE", `examples/${example.id}`, { query: { label: from.label, expect } }),
    () => `Forgot ${shortName(example)} from ${quoted(from.label)}.`,
  );
}

export function rename(old, to) {
  const merge = to.id !== null;
  const body = { old: old.label, new: to.label, merge, expect: expecting([to, old]) };
  return change(
    `rename ${quoted(old.label)}`,
    () => call("POST", "rename", { body }),
    (answer) =>
      merge
        ? `Joined ${quoted(old.label)} to ${quoted(answer.new)}.`
        : `Renamed ${quoted(old.label)} to ${quoted(answer.new)}.`,
  );
}

export function notices({ notice, failures }) {
  const dismiss = (action) => button("×", action, { "aria-label": "Dismiss", class: "plain" });
  const without = (gone) => update({ failures: state.failures.filter((one) => one !== gone) });
  const undoNotice = () => {
    update({ notice: null });
    undo(notice.change);
  };
  return h(
    "aside",
    { id: "notices", "aria-label": "Messages" },
    h(
      "div",
      { role: "alert", id: "failures" },
      failures.map((failure) =>
        h(
          "div",
          { key: failure.key, class: "notice failed" },
          h("p", {}, failure.text),
          dismiss(() => without(failure)),
        ),
      ),
    ),
    h(
      "div",
      { role: "status" },
      notice &&
        h(
          "div",
          { key: notice.key, class: "notice done" },
          h(
            "div",
            {},
            h("p", {}, notice.text),
            notice.notes?.map((one) => quiet(note(one))),
          ),
          Boolean(notice.change) && button("Undo", undoNotice),
          dismiss(() => update({ notice: null })),
        ),
    ),
  );
}
