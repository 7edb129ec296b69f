// Uploads on screen: those under way in the bar, and what ended ones left out below the work.
import { save } from "./api.js";
import { h } from "./dom.js";
import { state, update } from "./state.js";
import { cancel, edit } from "./uploads.js";
import { button, panel, quiet, row } from "./widgets.js";
import { counted, standing } from "./words.js";

const LISTED = 200;

function runningRow({ action, title, inbox, status, why, waiting, start }) {
  const total = start.waiting.length;
  const files = `${(total - waiting.length).toLocaleString("en")} of ${counted(total, "file")} sent.`;
  const untaught = !inbox && waiting.length > 0 ? " Nothing is taught until all are." : "";
  return h(
    "div",
    { key: action, class: `notice upload ${status === "stopped" ? "failed" : ""}` },
    h("p", { class: "grow" }, h("b", {}, title), `: ${files}${untaught}`, why && ` ${why}`),
    status === "running"
      ? h("progress", { max: total, value: total - waiting.length, "aria-label": title })
      : button("Retry", () => edit(action, { status: "running", why: null })),
    (waiting.length > 0 || status === "stopped") && button("Cancel", () => cancel(action)),
  );
}

export const runningUploads = ({ uploads }) =>
  h("div", { id: "sending" }, uploads.filter(({ status }) => status !== "ended").map(runningRow));

function details(summary, lines) {
  if (!lines.length) return null;
  return h(
    "details",
    { open: true },
    h("summary", {}, summary),
    h(
      "ul",
      { tabindex: 0 },
      lines.slice(0, LISTED).map((line) => h("li", {}, line)),
    ),
    lines.length > LISTED &&
      button("Save the whole list", () => save(new Blob([lines.join("\n")]), "left-out.txt")),
  );
}

function endedRow(model, { action, title, leftOut, notes }) {
  const clear = () => update({ uploads: state.uploads.filter((one) => one.action !== action) });
  const account = model.actions[action];
  return h(
    "li",
    { key: action, class: "upload" },
    row(h("p", {}, h("b", {}, title)), button("Clear", clear)),
    account && quiet(standing(account)),
    details(`${leftOut.length.toLocaleString("en")} left out`, leftOut),
    details(counted(notes.length, "note"), notes),
  );
}

export function endedUploads({ uploads, model }) {
  const ended = uploads.filter(({ status }) => status === "ended");
  if (!ended.length) return null;
  const rows = ended.map((upload) => endedRow(model, upload));
  return panel("uploads", "Uploads", h("h2", {}, "Uploads"), h("ul", {}, rows));
}
