// Getting a model ready to ship: the precision that it must keep, and a copy without its examples.
import { call, download } from "./api.js";
import { change, fail } from "./changes.js";
import { choose } from "./dialogs.js";
import { h } from "./dom.js";
import { update } from "./state.js";
import { button, panel, quiet, row } from "./widgets.js";
import { counted, note, noun, percent, sentence } from "./words.js";

const USUAL_PRECISION = 0.95;

const exactly = (share) => `${Number((100 * share).toFixed(2))}%`;

const demand = (precision) =>
  change("change the precision", "POST", "require", { body: { precision } });

function consequence(model, { answered, threshold, evidence, more_needed: more }) {
  const judged = evidence === "sample" ? "the sample of traffic" : `held-out ${noun(model)}s`;
  if (threshold !== null) return `It would answer ${percent(answered)} of ${judged}.`;
  if (more === null)
    return "It would answer nothing, as even its surest answers are too often wrong.";
  return `It would answer nothing until it has about ${counted(more, `more ${noun(model)}`)}.`;
}

export function precisionView({ model, chosenPrecision }, steps) {
  const wanted = chosenPrecision ?? model.precision ?? USUAL_PRECISION;
  const place = steps.findLastIndex(({ precision }, n) => precision <= wanted || n === 0);
  const { precision } = steps[place];
  const oninput = (event) => update({ chosenPrecision: steps[event.target.value].precision });
  const slider = { type: "range", min: 0, max: steps.length - 1, value: place, oninput };
  return panel(
    "precision",
    "Precision",
    h("h2", {}, `Right in ${exactly(precision)} of answers`),
    h("input", { ...slider, "aria-label": "Precision", "aria-valuetext": exactly(precision) }),
    h("p", { role: "status" }, consequence(model, steps[place])),
    quiet(
      model.precision
        ? `The model now requires ${exactly(model.precision)}.`
        : "The model now requires no precision.",
    ),
    !model.read_only &&
      row(
        button(`Require ${exactly(precision)}`, () => demand(precision), {
          disabled: precision === model.precision,
        }),
        Boolean(model.precision) && button("Require none", () => demand(null)),
      ),
  );
}

async function publish() {
  try {
    const { notes } = await call("GET", "published/notes");
    const question = `${notes.map(note).join(" ")} Publish it all the same?`;
    if (!notes.length || (await choose(question, ["Publish"]))) await download("published");
  } catch (error) {
    fail(`Could not publish: ${sentence(error.message)}`);
  }
}

export const publishView = (model) =>
  panel(
    "publish",
    "Publish",
    h("h2", {}, "Publish"),
    quiet(`Download a copy that gives the same answers, and holds no ${noun(model)} or history.`),
    row(button("Publish", publish)),
  );
