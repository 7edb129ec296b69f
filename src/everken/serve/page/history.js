// The list of changes, newest first.
import { call } from "./api.js";
import { undo } from "./changes.js";
import { h } from "./dom.js";
import { state, update } from "./state.js";
import { keepLoaded } from "./sync.js";
import { button, panel, problem, quiet, row } from "./widgets.js";
import { quoted } from "./words.js";

const PAGE = 50;
const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

keepLoaded(
  "history",
  ({ tab, model, history }) => tab === "history" && [history?.before ?? null, model.revision],
  async ([before]) => {
    const { changes } = await call("GET", "history", { query: { before, limit: PAGE + 1 } });
    if ((state.history?.before ?? null) === before) update({ history: { before, changes } });
  },
);

function changeRow(model, { id, time, summary, message, undone, final }) {
  const mayUndo = !(model.read_only || undone || final);
  return h(
    "li",
    { key: id, class: "row", tabindex: -1 },
    h(
      "div",
      { class: "grow" },
      h("p", {}, undone ? h("s", {}, summary) : summary),
      quiet(`Change ${id} · ${clock.format(new Date(time))}`, message && ` · ${quoted(message)}`),
    ),
    mayUndo && button("Undo", () => undo(id), { "aria-label": `Undo change ${id}` }),
    (undone || final) && h("span", { class: "quiet" }, undone ? "Undone" : "Final"),
  );
}

export function historyView({ model, history, loadProblems }) {
  const changes = history?.changes;
  const turnTo = (before) => () => update({ history: { before } });
  return panel(
    "history",
    "History",
    h("h2", {}, "History"),
    problem(loadProblems.history),
    !changes && quiet("Loading…"),
    changes?.length === 0 && quiet("No changes have been recorded yet."),
    h(
      "ul",
      { class: "ruled" },
      (changes ?? []).slice(0, PAGE).map((one) => changeRow(model, one)),
    ),
    row(
      Boolean(history?.before) && button("Newest", turnTo(null)),
      changes?.length > PAGE && button("Older", turnTo(changes[PAGE - 1].id)),
    ),
  );
}
