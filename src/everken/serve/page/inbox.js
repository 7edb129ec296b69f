// The inbox: filling it, its progress, and its two ways of labelling.
import { download } from "./api.js";
import { cardsView } from "./cards.js";
import { change, fail } from "./changes.js";
import { h } from "./dom.js";
import { addToInbox } from "./dropping.js";
import { askToEmpty } from "./erasing.js";
import { dropZone, filePicker } from "./files.js";
import { groupsView, sortInbox } from "./groups.js";
import { update } from "./state.js";
import { button, panel, problem, quiet, row } from "./widgets.js";
import { counted, megabytes, noun, plain, sentence } from "./words.js";

async function empty(model) {
  if (await askToEmpty(model)) update({ cards: null, groups: null, inboxView: "cards" });
}

const bringBack = () => change("bring back what was skipped", "DELETE", "inbox/skip");

function saveCsv(table = null) {
  // Spreadsheets expect semicolons wherever a comma is the decimal mark.
  const separator = (0.5).toLocaleString().includes(",") ? ";" : ",";
  download("inbox/csv", { table, separator }).catch((error) =>
    fail(`Could not make the CSV: ${sentence(error.message)}`),
  );
}

function filling(model) {
  const { bytes, byte_limit: limit } = model.inbox;
  const photos = model.reads !== "text";
  return dropZone(
    "inbox-drop",
    addToInbox,
    quiet(
      photos
        ? "Drop unlabelled photos, folders or a zip here."
        : "Drop a table here: CSV, Excel, JSON Lines or lines of text.",
      ` The inbox holds ${megabytes(bytes)} of its ${megabytes(limit)}.`,
    ),
    filePicker(photos ? "Add photos or a zip" : "Add a file", addToInbox),
    photos && filePicker("Add a folder", addToInbox, { folder: true }),
  );
}

export function inboxView(state) {
  const { model, inboxView: view } = state;
  const { total, waiting, encoding, skipped, labelled, problems, tables, loose } = model.inbox;
  const frame = (...children) => panel("inbox", "Inbox", ...children);
  if (model.reads === "vectors") {
    return frame(quiet("This model reads vectors. Use /v1/suggest and /v1/sort in the API."));
  }
  const counts = [
    `${waiting.toLocaleString("en")} waiting`,
    `${labelled.toLocaleString("en")} labelled`,
    skipped > 0 && `${skipped} skipped`,
    encoding > 0 && `${counted(encoding, noun(model))} still to read`,
  ];
  const choice = (text, name, action) => button(text, action, { "aria-pressed": view === name });
  return frame(
    row(
      h("h2", {}, "Inbox"),
      total > 0 && [
        choice("One by one", "cards", () => update({ inboxView: "cards" })),
        choice("In groups", "groups", sortInbox),
      ],
    ),
    total > 0
      ? h("p", { id: "inbox-counts", class: "quiet" }, counts.filter(Boolean).join(" · "))
      : quiet(
          `The inbox is empty. Fill it, and it offers the ${noun(model)}s most worth labelling.`,
        ),
    total > 0 &&
      h("div", { class: "stack" }, view === "cards" ? cardsView(state) : groupsView(state)),
    h("div", {}, problems.map(plain).map(problem)),
    !model.read_only && filling(model),
    total + tables.length > 0 &&
      row(
        tables.map(({ id, name }) => button(`Download ${name}`, () => saveCsv(id), { key: id })),
        loose > 0 && button("Download CSV", () => saveCsv()),
        !model.read_only && [
          skipped > 0 && button("Bring back skipped", bringBack),
          button("Empty the inbox", () => empty(model), { class: "danger" }),
        ],
      ),
  );
}
