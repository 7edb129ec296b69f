// How good the model is. A check holds still while it is worked through, and is renewed on request.
import { call } from "./api.js";
import { curveView } from "./curve.js";
import { h } from "./dom.js";
import { findingsView } from "./findings.js";
import { openClass } from "./navigation.js";
import { greyHint } from "./pictures.js";
import { precisionView, publishView } from "./shipping.js";
import { onUpdate, serial, state, update } from "./state.js";
import { tuningView } from "./tuning.js";
import { button, longList, panel, problem, quiet, row } from "./widgets.js";
import { counted, note, noun, percent, STRANGERS } from "./words.js";

const FETCHED = 1000;

const canCheck = ({ classes }) => classes.some(({ label, count }) => count && label !== STRANGERS);

async function check() {
  const key = serial();
  update({ audit: { key, revision: state.model.revision, shown: {} }, chosenPrecision: null });
  const load = async (name, path, query) => {
    const outcome = await call("GET", path, { query }).catch((error) => ({ error: error.message }));
    if (state.audit.key === key) update({ audit: { ...state.audit, [name]: outcome } });
  };
  await load("found", "audit", { top: FETCHED });
  await load("outlook", "outlook");
}

let checked = null;
onUpdate((state) => {
  const open = state.connection === "ready" && state.tab === "quality" && canCheck(state);
  // A tuning changes every figure here.
  const now = open ? JSON.stringify(state.model.tuned) : null;
  if (open && now !== checked && state.audit?.revision !== state.model.revision) check();
  checked = now;
});

function accuracyByClass({ audit, viewports, model }) {
  const { classes, class_ids: ids } = audit.found;
  const worstFirst = classes.toSorted((a, b) => (a.recall ?? 2) - (b.recall ?? 2));
  const scored = classes.reduce((sum, one) => sum + one.scored, 0);
  const right = classes.reduce((sum, one) => sum + one.scored * (one.recall ?? 0), 0);
  const item = (place) => {
    const { label, recall, scored } = worstFirst[place];
    const figure = recall === null ? "too few" : `${percent(recall)} of ${scored}`;
    const content = [h("span", {}, label), h("span", { class: "quiet" }, figure)];
    return h(
      "li",
      { key: label },
      button(content, () => openClass({ label, id: ids[label] }), { title: label }),
    );
  };
  const shape = { id: "accuracy", key: audit.key, count: classes.length, rowHeight: 40 };
  return panel(
    "by-class",
    "Accuracy by class",
    h("h2", {}, scored ? `${percent(right / scored)} right, held out` : "Accuracy by class"),
    quiet(
      `Each ${noun(model)} is judged as if it had never been taught`,
      model.tuned ? ", and without the tuning." : ".",
    ),
    longList(viewports, shape, "Classes, worst first", item),
  );
}

function currency({ model, audit }) {
  if (!audit?.found) return `Checking every ${noun(model)}…`;
  if (audit.found.error) return "The check failed.";
  const isCurrent = audit.revision === model.revision;
  return isCurrent ? "This is the model as it stands." : "The model has changed since this check.";
}

export function qualityView(state) {
  const { model, audit } = state;
  const top = (...children) => panel("check", "Check", ...children);
  if (!canCheck(state)) return top(quiet(`Teach some ${noun(model)}s first.`));
  const [found, outlook] = [audit?.found, audit?.outlook].map((one) => !one?.error && one);
  return [
    top(
      row(quiet(currency(state)), button("Check again", check, { disabled: !audit?.found })),
      problem(audit?.found?.error ?? audit?.outlook?.error),
    ),
    outlook &&
      h(
        "div",
        { id: "outlook" },
        curveView(model, outlook.curve),
        !model.read_only && tuningView(state, outlook.tunable),
        precisionView(state, outlook.precisions),
        publishView(model),
      ),
    found &&
      panel(
        "audit",
        "Audit",
        h("h2", {}, "Audit"),
        found.dismissed > 0 &&
          quiet(`It left out ${counted(found.dismissed, "dismissed finding")}.`),
        found.notes.map((one) => quiet(note(one))),
        greyHint(),
        ...findingsView(state),
      ),
    found && accuracyByClass(state),
  ];
}
