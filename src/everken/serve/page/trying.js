// Trying a photo, a text or the camera, and correcting the answer.
//
// A verdict is one object: the file or text, its picture, the model's answer, and what has been done
// about it. Its buttons are drawn from it and act on it alone. The live camera has no such buttons:
// a frame must be held first, and then it is a verdict like any other.
import { bodyOf, call, pause } from "./api.js";
import { grabFrame, startButton, viewfinder } from "./camera.js";
import { change, expecting, move } from "./changes.js";
import { pickClass } from "./dialogs.js";
import { h } from "./dom.js";
import { dropZone, filePicker } from "./files.js";
import { onUpdate, serial, state, update } from "./state.js";
import { button, oneField, panel, problem, quiet, row, textField } from "./widgets.js";
import { noun, percent, quoted, shortName } from "./words.js";

const LIVE_PAUSE_MS = 250;

function amend(verdict, changes) {
  if (state.verdict?.key === verdict.key) update({ verdict: { ...state.verdict, ...changes } });
}

async function judge({ file, text, fromCamera }) {
  const verdict = { key: serial(), file, text, fromCamera, source: file?.name };
  update({ verdict });
  try {
    amend(verdict, { answer: await call("POST", "verdict", { body: bodyOf(verdict) }) });
  } catch (error) {
    amend(verdict, { problem: error.message });
  }
}

/** Teach the verdict's example as `to`. If one class holds it already, it moves from there. */
async function correct(verdict, to) {
  const { id, holders } = verdict.answer;
  const expect = expecting([to], [{ id, label: null }]);
  amend(verdict, { busy: true });
  const answer = holders.length
    ? await move({ ...verdict, id }, holders[0], to)
    : await change(
        `teach ${shortName(verdict)} as ${quoted(to.label)}`,
        () => call("POST", "learn", { body: bodyOf(verdict, { label: to.label, expect }) }),
        ({ added }) => `Taught ${shortName(verdict)} as ${quoted(Object.keys(added)[0])}.`,
      );
  if (!answer) return amend(verdict, { busy: false, outdated: true });
  const now = [{ label: to.label, id: answer.class_id ?? answer.class_ids[to.label] }];
  amend(verdict, { busy: false, answer: { ...verdict.answer, holders: now } });
}

const isLive = ({ camera, verdict, tab, connection }) =>
  connection === "ready" && camera.status === "on" && !verdict && ["classes", "try"].includes(tab);
let watching = false;

onUpdate(async () => {
  if (watching || !isLive(state)) return;
  watching = true;
  while (isLive(state)) {
    const { camera } = state;
    const file = !document.hidden && (await grabFrame(camera));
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

function findings({ candidates, unknown, unsure, window }, model, action = () => null) {
  if (!candidates.length) return [quiet("The model has nothing to choose from yet.")];
  return [
    h(
      "p",
      { id: "verdict", class: unknown || unsure ? "failed" : null },
      unknown ? "Unknown" : unsure ? "Unsure" : candidates[0].label,
    ),
    unknown && quiet("This is like nothing it was taught. The nearest classes:"),
    unsure && quiet("No class is sure enough for the required precision. The likeliest:"),
    window && quiet(`The ${window.length > 2 ? "framed" : "marked"} part decided.`),
    unknown === null && quiet(`Too few ${noun(model)}s so far to recognise strangers.`),
    h(
      "ol",
      { id: "candidates" },
      candidates.map((one) => h("li", { key: one.id, class: "row" }, chance(one), action(one))),
    ),
  ];
}

function verdictView({ model, classes, camera }, verdict) {
  const { answer, busy, outdated, fromCamera } = verdict;
  const holders = answer?.holders ?? [];
  const mayTeach = answer && !model.read_only && holders.length < 2 && !outdated;
  const picture = verdict.text
    ? h("blockquote", {}, marked(verdict.text, answer?.window))
    : answer && h("img", { src: answer.picture, alt: `The photo being tried: ${verdict.source}` });
  const teachButton = (one) =>
    mayTeach &&
    one.id !== holders[0]?.id &&
    button(holders.length ? "Move here" : "Teach as this", () => correct(verdict, one), {
      "aria-label": `${holders.length ? "Move here" : "Teach as this"}: ${one.label}`,
      disabled: Boolean(busy),
    });
  const other = async () => {
    const others = classes.filter(({ id }) => id !== holders[0]?.id);
    const to = await pickClass(`Teach ${shortName(verdict)} as:`, others, picture);
    if (to) await correct(verdict, to);
  };
  const caption = fromCamera ? "Held frame" : verdict.source;
  const taughtAs = holders.map(({ label }) => quoted(label)).join(" and ");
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
    answer && h("div", { class: "stack" }, findings(answer, model, teachButton)),
    taughtAs && quiet(`Taught as ${taughtAs}.`),
    holders.length > 1 && quiet("To move it, open the class that should not hold it."),
    row(
      mayTeach && button("Another class…", other, { disabled: Boolean(busy) }),
      (outdated || verdict.problem) && button("Look again", () => judge(verdict)),
      button(camera.status === "on" ? "Back to the camera" : "Clear", () =>
        update({ verdict: null }),
      ),
    ),
  );
}

function liveView({ model, camera, liveGuess }) {
  const hold = async () => {
    const file = await grabFrame(camera);
    if (file) await judge({ file, fromCamera: true });
  };
  return h(
    "div",
    { key: "live", id: "live", class: "stack" },
    h("figure", {}, viewfinder(camera), h("figcaption", {}, "Live")),
    button("Hold this frame", hold, { class: "primary" }),
    liveGuess?.problem && quiet(liveGuess.problem),
    liveGuess?.answer && h("div", { class: "stack" }, findings(liveGuess.answer, model)),
  );
}

export function tryView(state) {
  const { model, camera, verdict } = state;
  const receive = ([{ file }]) => file && judge({ file });
  const inputs = {
    text: () => oneField(textField("A text to try"), "Try", (text) => judge({ text })),
    vectors: () => quiet("This model reads vectors. Try them through the API."),
    photos: () =>
      dropZone(
        "try-drop",
        receive,
        !verdict &&
          camera.status !== "on" &&
          quiet("Drop a photo to see what the model makes of it."),
        filePicker("Try a photo", receive, { multiple: false }),
        startButton(camera),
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
