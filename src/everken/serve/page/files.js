// Files from drops and pickers, as [{file, path}]. A path starts at what was dropped.
import { fail, say } from "./changes.js";
import { h } from "./dom.js";
import { state } from "./state.js";
import { button } from "./widgets.js";

async function walk(entry, above) {
  const path = above + entry.name;
  if (entry.isFile) {
    // A file that cannot be read is still listed, so that the upload accounts for it.
    return [
      { path, file: await new Promise((resolve) => entry.file(resolve, () => resolve(null))) },
    ];
  }
  const reader = entry.createReader();
  const found = [];
  for (;;) {
    const children = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!children.length) return found.flat();
    found.push(...(await Promise.all(children.map((child) => walk(child, `${path}/`)))));
  }
}

const listed = (files) =>
  [...files].map((file) => ({ file, path: file.webkitRelativePath || file.name }));

async function dropped(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!entries.length) return listed(transfer.files);
  return (await Promise.all(entries.map((entry) => walk(entry, "")))).flat();
}

export const dropZone = (id, onreceive, ...children) =>
  h("div", { id, class: "drop", onreceive }, ...children);

/** The zone of the panel that a drop lands on, or else the only one on show. */
function zoneFor({ target }) {
  const zones = [...document.querySelectorAll(".drop")].filter((zone) => zone.offsetParent);
  const own = zones.find((zone) => zone.closest("section").contains(target));
  return state.dialog ? null : (own ?? (zones.length === 1 ? zones[0] : null));
}

const hasFiles = ({ dataTransfer }) => dataTransfer.types.includes("Files");

function highlight(chosen) {
  for (const zone of document.querySelectorAll(".drop")) {
    zone.classList.toggle("over", zone === chosen);
  }
}

addEventListener("dragleave", () => highlight(null));
addEventListener("dragover", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  highlight(zoneFor(event));
});
addEventListener("drop", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  highlight(null);
  const receive = zoneFor(event)?.onreceive;
  if (!receive) return say("Files cannot go there. Drop them on a panel that has a dashed frame.");
  dropped(event.dataTransfer).then(
    (files) => (files.length ? receive(files) : say("What was dropped holds no files.")),
    (error) => fail(`Could not read what was dropped: ${error.message}`),
  );
});

// The input lives outside the views. So the files go to the `receive` that was drawn when the button
// was pressed, whatever the page has drawn while the system's picker was open.
const input = Object.assign(document.createElement("input"), { type: "file", hidden: true });
document.body.append(input);

export function filePicker(text, receive, { folder = false, kind = null } = {}) {
  const pick = () => {
    Object.assign(input, { value: "", multiple: true, webkitdirectory: folder });
    input.onchange = () => input.files.length && receive(listed(input.files));
    input.click();
  };
  return button(text, pick, { class: kind });
}
