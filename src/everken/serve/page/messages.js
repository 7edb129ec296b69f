// The bar under the work: what failed, what must be settled, uploads, and the last action.
import { redo, undo } from "./changes.js";
import { h } from "./dom.js";
import { disputeView } from "./labelling.js";
import { smallPicture, unquoted } from "./pictures.js";
import { onUpdate, state, update } from "./state.js";
import { runningUploads } from "./uploads-view.js";
import { button, quiet } from "./widgets.js";
import { counted, note, standing } from "./words.js";

const dismiss = (action) => button("×", action, { "aria-label": "Dismiss", class: "plain" });
const without = (gone) => update({ failures: state.failures.filter((one) => one !== gone) });

// A request that got no answer may have been carried out all the same.
onUpdate(({ failures, model, notice }) => {
  const done = failures.find(({ action }) => model?.actions?.[action]);
  if (!done) return;
  without(done);
  update({ notice: notice ?? done.action });
});

/** Only the newest, so that they never pile up over the work. */
function failureView([failure, ...earlier]) {
  return (
    failure &&
    h(
      "div",
      { key: failure.key, class: "notice failed" },
      h("p", { class: "grow" }, failure.text),
      earlier.length > 0 && button(`${earlier.length} earlier`, () => without(failure)),
      dismiss(() => update({ failures: [] })),
    )
  );
}

function noticeView({ model, notice, uploads }) {
  // Until the server has told of the newest action, the one before stays.
  const action = model?.actions?.[notice] ? notice : model?.notice;
  const account = notice && model?.actions?.[action];
  if (!account) return null;
  const { status, remarks } = account;
  const [shown] = unquoted(account);
  const { leftOut = [], notes = [] } = uploads.find((one) => one.action === action) ?? {};
  const more = [
    leftOut.length > 0 && `${leftOut.length.toLocaleString("en")} left out`,
    notes.length > 0 && counted(notes.length, "note"),
  ].filter(Boolean);
  const reveal = () => document.getElementById("uploads")?.focus();
  return h(
    "div",
    { key: `${action} ${status}`, class: "notice done" },
    shown && !shown.text && smallPicture(shown),
    h(
      "div",
      { class: "grow" },
      h("p", {}, standing(account)),
      shown?.text && smallPicture(shown),
      remarks.map((one) => quiet(note(one))),
    ),
    more.length > 0 && button(more.join(", "), reveal),
    status === "done" && button("Undo", () => undo(action)),
    status === "undone" && button("Redo", () => redo(action)),
    dismiss(() => update({ notice: null })),
  );
}

const remarkView = (remark) =>
  remark &&
  h(
    "div",
    { key: remark, class: "notice" },
    h("p", { class: "grow" }, remark),
    dismiss(() => update({ remark: null })),
  );

export function messages(state) {
  const ready = state.connection === "ready";
  return h(
    "aside",
    { id: "notices", "aria-label": "Messages" },
    h("div", { role: "alert", id: "failures" }, failureView(state.failures)),
    h("div", { role: "alert" }, ready && disputeView(state)),
    state.connection !== "signed-out" && runningUploads(state),
    h("div", { role: "status" }, remarkView(state.remark), ready && noticeView(state)),
  );
}
