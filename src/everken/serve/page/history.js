// The list of changes, newest first.
import { call } from "./api.js";
import { change } from "./changes.js";
import { h } from "./dom.js";
import { smallPicture, unquoted } from "./pictures.js";
import { state, update } from "./state.js";
import { keepLoaded } from "./sync.js";
import { button, panel, problem, quiet, row } from "./widgets.js";
import { quoted } from "./words.js";

const PAGE = 50;
const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

keepLoaded(
  "history",
  ({ tab, model, history }) =>
    tab === "history" && [history?.before ?? null, model.revision, !history?.changes],
  async ([before]) => {
    const { changes } = await call("GET", "history", { query: { before, limit: PAGE + 1 } });
    if ((state.history?.before ?? null) === before) update({ history: { before, changes } });
  },
);

const turnTo = (before) => update({ history: { before } });

async function undo({ id, time }) {
  const undone = await change(`undo change ${id}`, "POST", "history/undo", { body: { id, time } });
  if (undone && state.history?.before) turnTo(null);
}

function changeRow(model, told) {
  const { id, time, sentence, author, message, undone, final } = told;
  const about = [`Change ${id}`, clock.format(new Date(time)), author, message && quoted(message)];
  const shown = unquoted(told);
  const fate = undone ? (final ? "Erased" : "Undone") : final && "Final";
  return h(
    "li",
    { key: `${id} ${time}`, class: "row", tabindex: -1 },
    h(
      "div",
      { class: "grow stack" },
      h("p", {}, undone ? h("s", {}, sentence) : sentence),
      shown.length > 0 && h("div", { class: "row" }, shown.map(smallPicture)),
      quiet(about.filter(Boolean).join(" · ")),
    ),
    !(model.read_only || fate) &&
      button("Undo", () => undo(told), { "aria-label": `Undo change ${id}` }),
    fate && h("span", { class: "quiet" }, fate),
  );
}

export function historyView({ model, history, loadProblems }) {
  const changes = history?.changes;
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
      Boolean(history?.before) && button("Newest", () => turnTo(null)),
      changes?.length > PAGE && button("Older", () => turnTo(changes[PAGE - 1].id)),
    ),
  );
}
