// Trying a photo, a text or the camera, and correcting the answer.
//
// A verdict is one object: the file or text, its picture and the model's answer. Its buttons are
// drawn from it and act on it alone. The live camera has no such buttons: a frame must be held first,
// and then it is a verdict like any other.
import { bodyOf, call, pause } from "./api.js";
import { cameraButton, grabFrame, stopCamera, viewfinder } from "./camera.js";
import { change, expecting, move } from "./changes.js";
import { pickClass } from "./dialogs.js";
import { h } from "./dom.js";
import { dropZone, filePicker } from "./files.js";
import { exists, labelsOf, watch } from "./holdings.js";
import { onUpdate, serial, state, update } from "./state.js";
import { keepLoaded } from "./sync.js";
import { button, exampleField, oneField, panel, problem, quiet, row } from "./widgets.js";
import { named, noun, percent, shortName } from "./words.js";

const LIVE_PAUSE_MS = 250;

function amend(verdict, changes) {
  if (state.verdict?.key === verdict.key) update({ verdict: { ...state.verdict, ...changes } });
}

/** `others` are the files that wait their turn. */
const judge = ({ file, text, fromCamera, others = [] }) =>
  update({ verdict: { key: serial(), file, text, fromCamera, others, source: file?.name } });

const judgeFirst = ([file, ...others]) => file && judge({ file, others });

const isOnShow = ({ tab }) => ["classes", "try"].includes(tab);

watch((state) => isOnShow(state) && state.verdict?.answer?.id && [state.verdict.answer.id]);

// The model is asked again whenever it changes, or the answer on show would not be its own.
keepLoaded(
  "verdict",
  (state) => isOnShow(state) && state.verdict && [state.verdict.key, state.model.revision],
  async () => {
    const { verdict } = state;
    try {
      const answer = await call("POST", "verdict", { body: bodyOf(verdict) });
      amend(verdict, { answer, problem: null });
    } catch (error) {
      amend(verdict, { answer: null, problem: error.message });
    }
  },
);

/** Teach the verdict's example as `to`. If one class holds it already, it moves from there. */
async function correct(verdict, from, to) {
  const { id } = verdict.answer;
  const body = bodyOf(verdict, { label: to.label, expect: expecting([to], [{ id, label: null }]) });
  amend(verdict, { busy: true });
  if (from) await move({ ...verdict, id }, from, to);
  else await change(`teach ${shortName(verdict)} as ${named(to)}`, "POST", "learn", { body });
  amend(verdict, { busy: false });
}

const isLive = (state) =>
  state.connection === "ready" && state.camera.status === "on" && !state.verdict && isOnShow(state);
let watching = false;

onUpdate(async () => {
  if (watching || !isLive(state)) return;
  watching = true;
  while (isLive(state)) {
    const { camera } = state;
    const isSeen = !document.hidden && document.getElementById("live")?.offsetParent;
    const file = isSeen && (await grabFrame(camera));
    if (file) {
      const liveGuess = await call("POST", "verdict", { body: bodyOf({ file }) }).then(
        (answer) => ({ answer }),
        (error) => ({ problem: error.message }),
      );
      if (state.camera === camera) update({ liveGuess });
    }
    await pause(LIVE_PAUSE_MS);
  }
  watching = false;
});

export const chance = ({ label, probability }) =>
  h(
    "span",
    { class: "chance" },
    h("span", { class: "label" }, label),
    probability !== null && [
      h("b", {}, percent(probability)),
      h("progress", { value: probability, "aria-hidden": true }),
    ],
  );

/** A long text, with the part that decided marked. The server counts code points. */
function marked(text, window) {
  if (!window) return text;
  const letters = Array.from(text);
  const part = (start, end) => letters.slice(start, end).join("");
  return [part(0, window[0]), h("mark", {}, part(...window)), part(window[1])];
}

/** `taught` is the labels that the model holds the example under, which count for more than a guess. */
function findings({ model, classes }, answer, taught = "", action = () => null) {
  const candidates = answer.candidates.filter((one) => exists(classes, one));
  if (!candidates.length) return [quiet("The model has nothing to choose from yet.")];
  const { unknown, unsure, window } = taught ? { window: answer.window } : answer;
  const guess = unknown ? "Unknown" : unsure ? "Unsure" : candidates[0].label;
  return [
    h(
      "p",
      { id: "verdict", class: unknown || unsure ? "failed" : null },
      taught ? `Taught as ${taught}` : guess,
    ),
    window && quiet(`The ${window.length > 2 ? "framed" : "marked"} part decided.`),
    taught && quiet("The model's own guesses:"),
    unknown && quiet("This is like nothing it was taught. The nearest classes:"),
    unsure && quiet("No class is sure enough for the required precision. The likeliest:"),
    unknown === null && quiet(`Too few ${noun(model)}s so far to recognise strangers.`),
    h(
      "ol",
      { id: "candidates" },
      candidates.map((one) => h("li", { key: one.id, class: "row" }, chance(one), action(one))),
    ),
  ];
}

function verdictView(state, verdict) {
  const { model, classes, camera, holdings } = state;
  const { answer, busy, fromCamera, others: later } = verdict;
  const holders = holdings[answer?.id]?.classes ?? answer?.holders ?? [];
  const mayTeach = answer && !model.read_only && holders.length < 2;
  const picture = verdict.text
    ? h("blockquote", {}, marked(verdict.text, answer?.window))
    : answer && h("img", { src: answer.picture, alt: `The photo being tried: ${verdict.source}` });
  const teachButton = (one) =>
    mayTeach &&
    one.id !== holders[0]?.id &&
    button(
      holders.length ? "Move here" : "Teach as this",
      () => correct(verdict, holders[0], one),
      {
        "aria-label": `${holders.length ? "Move here" : "Teach as this"}: ${one.label}`,
        disabled: Boolean(busy),
      },
    );
  const other = async () => {
    const others = classes.filter(({ id }) => id !== holders[0]?.id);
    const to = await pickClass(`Teach ${shortName(verdict)} as:`, others, picture);
    if (to) await correct(verdict, holders[0], to);
  };
  const caption = fromCamera ? "Held frame" : verdict.source;
  const taughtAs = labelsOf({ classes: holders });
  return h(
    "div",
    { key: verdict.key, id: "tried", class: "stack" },
    h(
      "figure",
      { class: fromCamera ? "held" : null },
      picture,
      caption && h("figcaption", {}, caption),
    ),
    !(answer || verdict.problem) && quiet("Looking…"),
    problem(verdict.problem),
    answer && h("div", { class: "stack" }, findings(state, answer, taughtAs, teachButton)),
    holders.length > 1 && quiet("To move it, open the class that should not hold it."),
    row(
      mayTeach && button("Another class…", other, { disabled: Boolean(busy) }),
      verdict.problem && button("Look again", () => judge(verdict)),
      later.length > 0 &&
        button(`Next photo (${later.length} more)`, () => judgeFirst(later), { class: "primary" }),
      button(camera.status === "on" ? "Back to the camera" : "Clear", () =>
        update({ verdict: null }),
      ),
    ),
  );
}

function liveView(state) {
  const { camera, liveGuess } = state;
  const hold = async () => {
    const file = await grabFrame(camera);
    if (file) judge({ file, fromCamera: true });
  };
  return h(
    "div",
    { key: "live", id: "live", class: "stack" },
    h("figure", {}, viewfinder(camera), h("figcaption", {}, "Live")),
    button("Hold this frame", hold, { class: "primary" }),
    liveGuess?.problem && quiet(liveGuess.problem),
    liveGuess?.answer && h("div", { class: "stack" }, findings(state, liveGuess.answer)),
  );
}

export function tryView(state) {
  const { model, camera, verdict } = state;
  const isVisible = (file) => file && !file.name.startsWith(".");
  const receive = (files) => judgeFirst(files.map(({ file }) => file).filter(isVisible));
  const inputs = {
    text: () => oneField(exampleField("A text to try"), "Try", (text) => judge({ text })),
    vectors: () => quiet("This model reads vectors. Try them through the API."),
    photos: () =>
      dropZone(
        "try-drop",
        receive,
        !verdict &&
          camera.status !== "on" &&
          quiet("Drop a photo to see what the model makes of it."),
        filePicker("Try a photo", receive),
        cameraButton(camera, "Stop camera", () => stopCamera()),
      ),
  };
  return panel(
    "try",
    "Try it",
    h("h2", {}, "Try it"),
    (inputs[model.reads] ?? inputs.photos)(),
    h("div", { "aria-live": "polite" }, verdict && verdictView(state, verdict)),
    !verdict && camera.status === "on" && liveView(state),
  );
}
