// The list of classes, and the opened one with its examples.
import { bodyOf, call } from "./api.js";
import { grabFrame, startButton, viewfinder } from "./camera.js";
import { change, expecting, forget, learned, move, rename } from "./changes.js";
import { askText, choose, pickClass } from "./dialogs.js";
import { h } from "./dom.js";
import { dropZone, filePicker } from "./files.js";
import { examplePicture } from "./pictures.js";
import { state, update } from "./state.js";
import { keepLoaded, refresh } from "./sync.js";
import { teachClass, teachLabelled } from "./uploads.js";
import {
  button,
  focusSoon,
  inView,
  longList,
  oneField,
  panel,
  problem,
  quiet,
  row,
  textField,
} from "./widgets.js";
import { counted, matching, noun, quoted, shortName } from "./words.js";

const CLASS_HEIGHT = 40;
const FETCH_STEP = 60;

function setOpened(one) {
  const opened = one && { id: one.id, label: one.label };
  sessionStorage.setItem("opened", JSON.stringify(opened));
  update({ opened });
}

export function openClass(one) {
  setOpened(one);
  update({ tab: "classes" });
  focusSoon(one ? "class-title" : "find-class");
}
update({ opened: JSON.parse(sessionStorage.getItem("opened")) });

const openedClass = ({ classes, opened }) => classes.find(({ id }) => id === opened?.id);

const gridShape = ({ model }, one) => ({
  id: "examples",
  key: one.id,
  count: one.count,
  rowHeight: model.read_only ? 120 : 156,
  columnWidth: model.reads === "text" ? 220 : 100,
});

// Only the examples in view, and some on each side, are fetched.
keepLoaded(
  "examples",
  (state) => {
    const one = state.tab === "classes" && openedClass(state);
    if (!one?.count) return null;
    const { first, end } = inView(state.viewports, gridShape(state, one));
    const offset = Math.max(0, Math.floor(first / FETCH_STEP) - 1) * FETCH_STEP;
    const limit = Math.min(1000, (Math.ceil(end / FETCH_STEP) + 1) * FETCH_STEP - offset);
    return { id: one.id, label: one.label, offset, limit, revision: state.model.revision };
  },
  async ({ id, label, offset, limit }) => {
    const { examples } = await call("GET", "examples", { query: { label, offset, limit } });
    update({ examples: { id, offset, items: examples } });
  },
);

async function create(classes, typed) {
  const existing = classes.find(({ label }) => label === typed.trim());
  if (existing) return openClass(existing);
  const { opened, tab } = state;
  const body = { label: typed, expect: expecting([{ label: typed, id: null }]) };
  const made = await change(
    `create ${quoted(typed)}`,
    () => call("POST", "describe", { body }),
    ({ label }) => `Created ${quoted(label)}.`,
  );
  await refresh();
  // Someone who has moved on, or is typing the next name, is left where they are.
  const movedOn = state.opened !== opened || state.tab !== tab || state.dialog;
  if (made && !movedOn && !document.getElementById("new-class")?.value) {
    setOpened({ id: made.class_id, label: made.label });
    update({ search: "" });
  }
}

async function askToRename(one, classes) {
  const label = (await askText(`Rename ${quoted(one.label)} to:`, "Rename", one.label))?.trim();
  if (!label || label === one.label) return;
  const taken = classes.find((other) => other.label === label);
  if (taken && !(await choose(`${quoted(label)} exists. Join the two classes?`, "Join"))) return;
  const renamed = await rename(one, taken ?? { label, id: null });
  await refresh();
  if (renamed && state.opened?.id === one.id)
    setOpened({ id: renamed.class_id, label: renamed.new });
}

async function askToDescribe(one) {
  const question = `Describe ${quoted(one.label)} in a few plain words:`;
  const text = await askText(question, "Save", one.description ?? one.label);
  if (text === null) return;
  const body = { label: one.label, text: text.trim() || one.label, expect: expecting([one]) };
  await change(
    `describe ${quoted(one.label)}`,
    () => call("POST", "describe", { body }),
    () => `Described ${quoted(one.label)}.`,
  );
}

async function askToDelete(one, model) {
  const question = `Delete ${quoted(one.label)} and forget its ${counted(one.count, noun(model))}?`;
  if (!(await choose(`${question} This cannot be undone.`, "Delete"))) return;
  const expect = { ...expecting([one]), sizes: { [one.label]: one.count } };
  const query = { label: one.label, expect: JSON.stringify(expect) };
  const done = await change(
    `delete ${quoted(one.label)}`,
    () => call("DELETE", "classes", { query }),
    () => `Deleted ${quoted(one.label)}.`,
  );
  if (done && state.opened?.id === one.id) setOpened(null);
}

export async function askToForget(example, from) {
  const question = `Forget ${shortName(example)} from ${quoted(from.label)}? This cannot be undone.`;
  return (await choose(question, "Forget")) && forget(example, from);
}

export async function askToMove(example, from, classes) {
  const others = classes.filter(({ id }) => id !== from.id);
  const to = await pickClass(`Move ${shortName(example)} to:`, others, examplePicture(example));
  return to && move(example, from, to);
}

/** A typed text or a camera frame. Files go through the queue of uploads. */
function teachOne(example, one) {
  const body = bodyOf(example, { label: one.label, expect: expecting([one]) });
  return change(
    `teach ${shortName(example)} as ${quoted(one.label)}`,
    () => call("POST", "learn", { body }),
    (lesson) =>
      learned(lesson)
        ? `Taught ${shortName(example)} as ${quoted(one.label)}.`
        : `${quoted(one.label)} already holds ${shortName(example)}.`,
  );
}

export function classList({ model, classes, search, opened, viewports }) {
  const found = matching(classes, search);
  const item = (place) => {
    const one = found[place];
    const content = [h("span", {}, one.label), h("span", { class: "quiet" }, one.count)];
    const props = { "aria-current": one.id === opened?.id, title: one.label };
    return h(
      "li",
      { key: one.id },
      button(content, () => openClass(one), props),
    );
  };
  const shape = { id: "classes", key: search, count: found.length, rowHeight: CLASS_HEIGHT };
  const openedPlace = found.findIndex(({ id }) => id === opened?.id);
  const revealOpened = () => {
    const list = document.getElementById("classes");
    const top = openedPlace * CLASS_HEIGHT;
    list.scrollTop = Math.min(
      top,
      Math.max(list.scrollTop, top + CLASS_HEIGHT - list.clientHeight),
    );
  };
  const receive = (files) => teachLabelled(classes, files);
  const photos = model.reads !== "text";
  return panel(
    "class-list",
    "Classes",
    h("h2", {}, "Classes"),
    !model.read_only &&
      oneField(
        textField("New class name", { id: "new-class", maxlength: 500 }),
        "Create",
        (typed) => create(classes, typed),
      ),
    classes.length > 0 &&
      textField("Find a class", {
        id: "find-class",
        type: "search",
        value: search,
        oninput: (event) => update({ search: event.target.value }),
        onkeydown: (event) => event.key === "Enter" && found[0] && openClass(found[0]),
      }),
    !model.read_only &&
      model.reads !== "vectors" &&
      dropZone(
        "labelled-drop",
        receive,
        quiet(photos ? "Drop class folders, or a zip." : "Drop a CSV of texts and labels."),
        filePicker(photos ? "Choose a folder" : "Choose a file", receive, { folder: photos }),
      ),
    found.length > 0 && longList(viewports, shape, "All classes", item),
    openedPlace >= 0 &&
      h("span", { key: `${opened.id} ${search}`, hidden: true, mounted: revealOpened }),
    classes.length > 0 && !found.length && quiet(`No class matches ${quoted(search)}.`),
  );
}

function teaching({ model, classes, camera }, one) {
  const receive = (files) => teachClass(one, classes, files);
  if (model.reads === "text") {
    const field = textField("An example of this class");
    return oneField(field, "Teach", (text) => teachOne({ text }, one), { key: one.id });
  }
  const capture = async () => {
    const file = await grabFrame(camera);
    if (file) await teachOne({ file, source: file.name }, one);
  };
  const on = camera.status === "on";
  return dropZone(
    "teach-drop",
    receive,
    on ? viewfinder(camera) : quiet(`Drop photos of ${quoted(one.label)} here.`),
    filePicker("Add photos", receive, { kind: "primary" }),
    on ? button("Capture", capture) : startButton(camera),
  );
}

function exampleGrid(state, one) {
  const { model, classes, examples, viewports } = state;
  const tile = (place) => {
    const example = examples?.id === one.id && examples.items[place - examples.offset];
    if (!example) return h("li", { key: `waiting ${place}` }, h("div", { class: "picture" }));
    const name = shortName(example);
    return h(
      "li",
      { key: example.id },
      examplePicture(example),
      !model.read_only &&
        row(
          button("Move", () => askToMove(example, one, classes), { "aria-label": `Move ${name}` }),
          button("Forget", () => askToForget(example, one), {
            "aria-label": `Forget ${name}`,
            class: "danger",
          }),
        ),
    );
  };
  return longList(viewports, gridShape(state, one), `Examples of ${one.label}`, tile);
}

function welcome({ model, classes }) {
  if (classes.length) return [quiet(`Choose a class to see its ${noun(model)}s.`)];
  return [
    h("h2", {}, "This model has no classes yet"),
    model.reads_names
      ? quiet(`Type a few class names, then try a ${noun(model)}. Names alone are enough to start.`)
      : quiet(`Create a class and give it about five ${noun(model)}s. Then try a new one.`),
    quiet(`If your ${noun(model)}s are not labelled yet, put them in the Inbox.`),
  ];
}

export function classDetail(state) {
  const { model, classes, opened, loadProblems } = state;
  const one = openedClass(state);
  const frame = (...children) => panel("class-detail", "The opened class", ...children);
  const back = button("‹ All classes", () => openClass(null), { class: "narrow-only" });
  const title = (text) => h("h2", { id: "class-title", tabindex: -1 }, text);
  if (!opened) return frame(welcome(state));
  if (!one) return frame(back, title(`${quoted(opened.label)} has been renamed or removed`));
  return frame(
    back,
    h(
      "div",
      { key: `${one.id} ${one.label}`, class: "stack" },
      row(
        title(one.label),
        !model.read_only && [
          button("Rename", () => askToRename(one, classes)),
          model.reads_names && button("Describe", () => askToDescribe(one)),
          button("Delete class", () => askToDelete(one, model), { class: "danger" }),
        ],
      ),
      quiet(
        counted(one.count, noun(model)),
        one.description && one.description !== one.label && ` · ${quoted(one.description)}`,
      ),
      !model.read_only && model.reads !== "vectors" && teaching(state, one),
    ),
    one.count > 0 && problem(loadProblems.examples),
    one.count > 0 && exampleGrid(state, one),
  );
}
