// The audit. Its findings hold still while they are worked through, and are renewed on request.
import { call } from "./api.js";
import { change, move, rename } from "./changes.js";
import { askToForget, askToMove, openClass } from "./classes.js";
import { choose } from "./dialogs.js";
import { h } from "./dom.js";
import { examplePicture } from "./pictures.js";
import { onUpdate, serial, state, update } from "./state.js";
import { button, longList, panel, problem, quiet, row } from "./widgets.js";
import { counted, note, noun, percent, quoted, shortName } from "./words.js";

const AT_ONCE = 10;
const FETCHED = 1000;

const canAudit = ({ classes }) => classes.some(({ count }) => count > 0);

async function runAudit() {
  const running = { key: serial(), revision: state.model.revision, shown: {}, settled: {} };
  update({ audit: running });
  const outcome = await call("GET", "audit", { query: { top: FETCHED } }).then(
    (found) => ({ found }),
    (error) => ({ problem: error.message }),
  );
  if (state.audit === running) update({ audit: { ...running, ...outcome } });
}

let wasOpen = false;
onUpdate((state) => {
  const open = state.connection === "ready" && state.tab === "quality" && canAudit(state);
  if (open && !wasOpen && state.audit?.revision !== state.model.revision) runAudit();
  wasOpen = open;
});

function amend(audit, field, changes) {
  if (state.audit.key !== audit.key) return;
  update({ audit: { ...state.audit, [field]: { ...state.audit[field], ...changes } } });
}

const dismiss = (finding) =>
  change(
    "dismiss the finding",
    () => call("POST", "dismiss", { body: { id: finding.id } }),
    () => "Dismissed the finding.",
  );

const captioned = (example) =>
  h("figure", {}, examplePicture(example), h("figcaption", {}, example.label));

// Each kind of finding gives its examples, its words, and its fixes as [button, outcome, work].
// `named` turns a label into the class that had it when the audit was made.

function suspect(one, { named, classes }) {
  const [from, to] = [named(one.label), named(one.suggested)];
  const fixes = {
    relabel: [`Move to ${quoted(to.label)}`, "Moved.", () => move(one, from, to)],
    forget: ["Forget it", "Forgotten.", () => askToForget(one, from)],
  };
  const complaint =
    one.reason === "scale" ? "is scaled unlike the rest" : `looks like ${quoted(one.suggested)}`;
  return {
    examples: [one],
    text: `${shortName(one)} is taught as ${quoted(one.label)}, but ${complaint}.`,
    fixes: [fixes[one.action.verb], ["Move…", "Moved.", () => askToMove(one, from, classes)]],
    dismissal: "This one is right",
  };
}

const duplicate = ({ first, second, action }, { named }) => ({
  examples: [first, second],
  text: `${shortName(first)} and ${shortName(second)} are nearly the same.`,
  fixes: [
    action.verb === "forget" && [
      "Forget the second",
      "Forgotten.",
      () => askToForget(second, named(second.label)),
    ],
  ],
  dismissal: "Keep both",
});

function confusion({ first, second, rate, examples, action }, { named }) {
  const { old, new: kept } = action.arguments;
  const join = async () =>
    (await choose(`Join ${quoted(old)} to ${quoted(kept)}?`, "Join")) &&
    rename(named(old), named(kept));
  return {
    examples,
    text: `${quoted(first)} and ${quoted(second)} are taken for each other ${percent(rate)} of the time.`,
    fixes: [action.verb === "rename" && ["Join them", "Joined.", join]],
    opens: [named(first), named(second)],
  };
}

const needy = ({ label, count }, { named, model }) => ({
  examples: [],
  text: `${quoted(label)} has ${counted(count, noun(model))}.`,
  fixes: [],
  opens: [named(label)],
});

const KINDS = {
  suspects: ["Likely wrong labels", suspect],
  confused: ["Confused pairs", confusion],
  duplicates: ["Near-duplicates", duplicate],
  hard: ["Hard, but probably right", suspect],
  needs_more: ["In need of more examples", needy],
};

function findingRow({ model, audit }, key, finding, shown) {
  const { examples, text, fixes, opens = [], dismissal = "Dismiss" } = shown;
  const settled = audit.settled[key];
  const fixButton = ([words, outcome, work]) =>
    button(words, async () => {
      if (await work()) amend(audit, "settled", { [key]: outcome });
    });
  const all = [...fixes, [dismissal, "Dismissed.", () => dismiss(finding)]];
  return h(
    "li",
    { key, class: "finding", tabindex: -1 },
    examples.length > 0 && h("div", { class: "tiles" }, examples.map(captioned)),
    h(
      "div",
      { class: "stack" },
      h("p", {}, text),
      settled
        ? h("p", {}, h("b", {}, settled))
        : row(
            ...opens.map((one) => button(`Open ${quoted(one.label)}`, () => openClass(one))),
            !model.read_only && all.filter(Boolean).map(fixButton),
          ),
    ),
  );
}

function findingsOfKind(state, kind) {
  const { model, classes, audit } = state;
  const [title, describe] = KINDS[kind];
  const { [kind]: findings, totals, class_ids: ids } = audit.found;
  const named = (label) => ({ label, id: ids[label] ?? null });
  const shown = audit.shown[kind] ?? AT_ONCE;
  const rows = findings
    .slice(0, shown)
    .map((one, place) =>
      findingRow(state, `${kind} ${place}`, one, describe(one, { named, classes, model })),
    );
  const showMore = () => amend(audit, "shown", { [kind]: shown + 4 * AT_ONCE });
  return h(
    "div",
    { key: `${audit.key} ${kind}`, id: kind, tabindex: -1 },
    h("h3", {}, title, " ", h("span", { class: "badge" }, totals[kind])),
    h("ul", { class: "ruled" }, rows),
    findings.length > shown && button(`Show more (${findings.length - shown})`, showMore),
    findings.length <= shown &&
      totals[kind] > findings.length &&
      quiet("Settle these and check again for the rest."),
  );
}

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
    quiet(`Each ${noun(model)} is judged as if it had never been taught.`),
    longList(viewports, shape, "Classes, worst first", item),
  );
}

export function qualityView(state) {
  const { model, audit } = state;
  const frame = (...children) => panel("audit", "Audit", ...children);
  if (!canAudit(state)) {
    return frame(h("h2", {}, "Audit"), quiet(`Teach some ${noun(model)}s first.`));
  }
  const { found, problem: why } = audit ?? {};
  if (!(found || why)) return frame(h("h2", {}, "Audit"), quiet("Checking every example…"));
  return [
    frame(
      row(h("h2", {}, "Audit"), button("Check again", runAudit)),
      problem(why),
      quiet(
        audit.revision === model.revision
          ? "This is the model as it stands."
          : "The model has changed since this check.",
        found?.dismissed > 0 && ` It leaves out ${counted(found.dismissed, "dismissed finding")}.`,
        found?.notes.map((one) => ` ${note(one)}`),
      ),
      found && Object.keys(KINDS).map((kind) => findingsOfKind(state, kind)),
    ),
    found && accuracyByClass(state),
  ];
}
