// Tuning the encoder: starting it, its progress, and what it found.
import { call } from "./api.js";
import { change, fail } from "./changes.js";
import { h } from "./dom.js";
import { refresh } from "./sync.js";
import { button, panel, problem, quiet, row } from "./widgets.js";
import { counted, note, noun, percent } from "./words.js";

const MINUTES = [2, 10, 30, 120];
const USUAL_MINUTES = 10;

function start(event) {
  event.preventDefault();
  const body = { minutes: Number(event.target.elements[0].value) };
  change("tune", "POST", "tune", { body });
}

const stop = () =>
  call("DELETE", "tune").then(refresh, (error) => fail(`Could not stop: ${error.message}`));

const measured = (model, { accuracy_before: before, accuracy_after: after, checked }) =>
  `${percent(before, 1)} right before and ${percent(after, 1)} after, ` +
  `on ${counted(checked, `held-out ${noun(model)}`)}.`;

export function tuningView({ model }, tunable) {
  const { status, stage, progress, result, problem: why } = model.tuning;
  const frame = (...children) => panel("tuning", "Tune", h("h2", {}, "Tune"), ...children);
  if (!tunable) return frame(quiet("This model's encoder cannot be tuned."));
  if (status === "running") {
    return frame(
      h("progress", { value: progress, "aria-label": "Tuning" }),
      row(quiet(`${note(stage)} The model works as usual meanwhile.`), button("Stop", stop)),
    );
  }
  const option = (value) =>
    h("option", { value, selected: value === USUAL_MINUTES }, `Up to ${value} minutes`);
  return frame(
    model.tuned
      ? h("p", {}, `The encoder is tuned: ${measured(model, model.tuned)}`)
      : quiet(`Train the encoder on these ${noun(model)}s. It is kept only if it does better.`),
    result?.kept === false && quiet(`The last try was not kept: ${measured(model, result)}`),
    status === "cancelled" && quiet("The last try was stopped. The next goes on from there."),
    why && problem(note(why)),
    h(
      "form",
      { class: "row", onsubmit: start },
      h("select", { "aria-label": "Time to tune for" }, MINUTES.map(option)),
      h("button", { class: "primary" }, "Tune"),
    ),
  );
}
