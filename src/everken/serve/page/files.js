// Files from drops and pickers, as [{file, path}]. A path starts at what was dropped.
import { fail } from "./changes.js";
import { h } from "./dom.js";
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

export function dropZone(id, receive, ...children) {
  const ondragover = (event) => event.currentTarget.classList.add("over");
  const ondragleave = (event) => event.currentTarget.classList.remove("over");
  const ondrop = (event) => {
    ondragleave(event);
    dropped(event.dataTransfer).then(
      (files) => files.length && receive(files),
      (error) => fail(`Could not read what was dropped. ${error.message}`),
    );
  };
  return h("div", { id, class: "drop", ondragover, ondragleave, ondrop }, ...children);
}

// The input lives outside the views. So the files go to the `receive` that was drawn when the button
// was pressed, whatever the page has drawn while the system's picker was open.
const input = Object.assign(document.createElement("input"), { type: "file", hidden: true });
document.body.append(input);

export function filePicker(text, receive, { folder = false, multiple = true, kind = null } = {}) {
  const pick = () => {
    Object.assign(input, { value: "", multiple, webkitdirectory: folder });
    input.onchange = () => input.files.length && receive(listed(input.files));
    input.click();
  };
  return button(text, pick, { class: kind });
}

// A drop that misses its zone would otherwise replace the page with the file.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
