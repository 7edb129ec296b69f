// The list of classes, and the opened one with its examples.
import { bodyOf, call } from "./api.js";
import { cameraButton, grabFrame, viewfinder } from "./camera.js";
import { change, expecting, move, rename } from "./changes.js";
import { askText, choose, pickClass } from "./dialogs.js";
import { h } from "./dom.js";
import { teachClass, teachLabelled } from "./dropping.js";
import { askToDelete, askToForget } from "./erasing.js";
import { dropZone, filePicker } from "./files.js";
import { exists } from "./holdings.js";
import { openClass, setOpened } from "./navigation.js";
import { examplePicture, greyHint } from "./pictures.js";
import { state, update } from "./state.js";
import { keepLoaded, refresh } from "./sync.js";
import {
  button,
  exampleField,
  inView,
  longList,
  oneField,
  panel,
  problem,
  quiet,
  row,
  textField,
} from "./widgets.js";
import { asLabel, counted, matching, named, noun, quoted, shortName } from "./words.js";

const CLASS_HEIGHT = 40;
const FETCH_STEP = 60;

const openedClass = ({ classes, opened }) =>
  opened && exists(classes, opened) && classes.find(({ id }) => id === opened.id);

const gridShape = ({ model }, one) => ({
  id: "examples",
  key: one.id,
  count: one.count,
  rowHeight: model.read_only ? 120 : 156,
  columnWidth: model.reads === "text" ? 220 : 106,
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
  const label = asLabel(typed);
  const find = (among) => among.find((one) => one.label === label);
  if (find(classes)) return openClass(find(classes));
  const { opened, tab } = state;
  const body = { label, expect: { classes: { [label]: null } } };
  // A colleague who has just made the same class is no reason to fail.
  const explain = ({ status }) => status === 409 && refresh().then(() => find(state.classes));
  await change(`create ${quoted(label)}`, "POST", "describe", { body, explain });
  await refresh();
  // Someone who has moved on, or is typing the next name, is left where they are.
  const movedOn = state.opened !== opened || state.tab !== tab || state.dialog;
  const made = find(state.classes);
  if (made && !movedOn && !document.getElementById("new-class")?.value) {
    openClass(made, false);
    update({ search: "" });
  }
  return made ?? null;
}

async function giveTo(one, to) {
  const renamed = await rename(one, to);
  await refresh();
  if (renamed && state.opened?.id === one.id) {
    setOpened({ id: renamed.class_id, label: renamed.new });
  }
}

async function askToRename(one, classes) {
  const label = asLabel((await askText(`Rename ${named(one)} to:`, "Rename", one.label)) ?? "");
  if (!label || label === one.label) return;
  const taken = classes.find((other) => other.label === label);
  if (taken && !(await choose(`${quoted(label)} exists. Merge the two?`, ["Merge"]))) return;
  await giveTo(one, taken ?? { label });
}

async function askToMerge(one, classes) {
  const others = classes.filter(({ id }) => id !== one.id);
  const to = await pickClass(`Merge ${named(one)} into:`, others, null, false);
  if (to) await giveTo(one, to);
}

async function askToDescribe(one) {
  const question = `Describe ${named(one)} in a few plain words:`;
  const text = await askText(question, "Save", one.description ?? one.label);
  if (text === null) return;
  const body = { label: one.label, text: text.trim() || one.label, expect: expecting([one]) };
  await change(`describe ${named(one)}`, "POST", "describe", { body });
}

async function remove(one, model) {
  if ((await askToDelete(one, model)) && state.opened?.id === one.id) setOpened(null);
}

export async function askToMove(example, from, classes) {
  const others = classes.filter(({ id }) => id !== from.id);
  const to = await pickClass(`Move ${shortName(example)} to:`, others, examplePicture(example));
  return to && move(example, from, to);
}

/** A typed text or a camera frame. Files go through the queue of uploads. */
function teachOne(example, one) {
  const body = bodyOf(example, { label: one.label, expect: expecting([one]) });
  return change(`teach ${shortName(example)} as ${named(one)}`, "POST", "learn", { body });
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
        teachLabelled,
        quiet(photos ? "Drop class folders, or a zip." : "Drop a table of texts and labels."),
        filePicker(photos ? "Choose a folder" : "Choose a file", teachLabelled, { folder: photos }),
        photos && filePicker("A zip", teachLabelled),
      ),
    found.length > 0 && longList(viewports, shape, "All classes", item),
    openedPlace >= 0 &&
      h("span", { key: `${opened.id} ${search}`, hidden: true, mounted: revealOpened }),
    classes.length > 0 && !found.length && quiet(`No class matches ${quoted(search)}.`),
  );
}

function teaching({ model, camera }, one) {
  const receive = (files) => teachClass(one, files);
  if (model.reads === "text") {
    const field = exampleField("An example of this class");
    return dropZone(
      "teach-drop",
      receive,
      oneField(field, "Teach", (text) => teachOne({ text }, one), { key: one.id }),
    );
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
    cameraButton(camera, "Capture", capture, { repeats: true }),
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
      title(one.label),
      row(
        quiet(
          counted(one.count, noun(model)),
          one.description && one.description !== one.label && ` · ${quoted(one.description)}`,
        ),
        !model.read_only && [
          button("Rename", () => askToRename(one, classes)),
          classes.length > 1 && button("Merge", () => askToMerge(one, classes)),
          model.reads_names && button("Describe", () => askToDescribe(one)),
          button("Delete class", () => remove(one, model), { class: "danger" }),
        ],
      ),
      !model.read_only && model.reads !== "vectors" && teaching(state, one),
    ),
    one.count > 0 && problem(loadProblems.examples),
    one.count > 0 && exampleGrid(state, one),
    model.reads === "photos" && greyHint(),
  );
}
