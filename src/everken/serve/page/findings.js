// The audit's findings. Whether one is settled follows from where its examples stand now.
import { change, expecting, move, rename } from "./changes.js";
import { askToMove } from "./classes.js";
import { choose } from "./dialogs.js";
import { h } from "./dom.js";
import { askToForget } from "./erasing.js";
import { exists, holds, labelsOf, watch } from "./holdings.js";
import { openClass } from "./navigation.js";
import { examplePicture } from "./pictures.js";
import { state, update } from "./state.js";
import { button, quiet, row } from "./widgets.js";
import { counted, named, noun, percent, shortName } from "./words.js";

const AT_ONCE = 10;

const captioned = (example) =>
  h("figure", {}, examplePicture(example), h("figcaption", {}, example.label));

// Each kind of finding gives the `examples` and `classes` that it is about, its words, and its fixes
// as [button, work]. `classOf` turns a label into the class that had it when the audit was made.

function suspect(one, { classOf, classes }) {
  const [from, to] = [classOf(one.label), classOf(one.suggested)];
  const fixes = {
    relabel: [`Move to ${named(to)}`, () => move(one, from, to)],
    forget: ["Forget it", () => askToForget(one, from)],
  };
  const complaint =
    one.reason === "scale" ? "is scaled unlike the rest" : `looks like ${named(to)}`;
  return {
    examples: [one],
    classes: [to],
    text: `${shortName(one)} is taught as ${named(from)}, but ${complaint}.`,
    fixes: [fixes[one.action.verb], ["Move…", () => askToMove(one, from, classes)]],
    dismissal: "This one is right",
  };
}

const duplicate = ({ first, second, action }, { classOf }) => ({
  examples: [first, second],
  text: `${shortName(first)} and ${shortName(second)} are nearly the same.`,
  fixes: [
    action.verb === "forget" && [
      "Forget the second",
      () => askToForget(second, classOf(second.label), first.id === second.id ? [] : [first]),
    ],
  ],
  dismissal: "Keep both",
});

function confusion({ first, second, rate, examples, action }, { classOf }) {
  const pair = [classOf(first), classOf(second)];
  const merge = async () => {
    const [old, kept] = [classOf(action.arguments.old), classOf(action.arguments.new)];
    const sure = await choose(`Merge ${named(old)} into ${named(kept)}?`, ["Merge"]);
    if (sure) await rename(old, kept);
  };
  return {
    illustrations: examples,
    classes: pair,
    text: `${pair.map(named).join(" and ")} are taken for each other ${percent(rate)} of the time.`,
    fixes: [action.verb === "rename" && ["Merge them", merge]],
    opens: pair,
  };
}

function needy({ label }, { classOf, classes, model }) {
  const { count = 0 } = classes.find((one) => one.label === label) ?? {};
  const about = [classOf(label)];
  const text = `${named({ label })} has ${counted(count, noun(model))}.`;
  return { classes: about, text, fixes: [], opens: about };
}

const KINDS = {
  suspects: ["Likely wrong labels", suspect],
  confused: ["Confused pairs", confusion],
  duplicates: ["Near-duplicates", duplicate],
  hard: ["Hard, but probably right", suspect],
  needs_more: ["In need of more examples", needy],
};

function shownFindings({ model, classes, audit }, kind) {
  const classOf = (label) => ({ label, id: audit.found.class_ids[label] ?? null });
  const described = (one) => ({
    id: one.id,
    examples: [],
    illustrations: [],
    classes: [],
    ...KINDS[kind][1](one, { classOf, classes, model }),
  });
  return audit.found[kind].slice(0, audit.shown[kind] ?? AT_ONCE).map(described);
}

watch(
  (state) =>
    state.tab === "quality" &&
    state.audit?.found?.totals &&
    Object.keys(KINDS)
      .flatMap((kind) => shownFindings(state, kind))
      .flatMap((one) => [one, ...one.examples, ...one.illustrations])
      .map(({ id }) => id),
);

const isInPlace = (holdings, { id, label }) => !holdings[id] || holds(holdings[id], label);

/** Why a finding no longer stands, if it does not. */
function settlement({ holdings, classes }, finding) {
  const moved = finding.examples.find((one) => !isInPlace(holdings, one));
  if (moved) {
    const now = labelsOf(holdings[moved.id]);
    return now ? `${shortName(moved)} is now taught as ${now}.` : "It is no longer in the model.";
  }
  const gone = finding.classes.find((one) => !exists(classes, one));
  if (gone) return `${named(gone)} has been renamed, merged or removed.`;
  return holdings[finding.id]?.dismissed && "Dismissed.";
}

function findingRow(state, finding, place) {
  const { id, examples, illustrations, classes, text, fixes, opens = [] } = finding;
  const settled = settlement(state, finding);
  const body = { id, expect: expecting(classes, examples) };
  const dismissal = [
    finding.dismissal ?? "Dismiss",
    () => change("dismiss the finding", "POST", "dismiss", { body }),
  ];
  const pictured = [...examples, ...illustrations].filter((one) => isInPlace(state.holdings, one));
  return h(
    "li",
    { key: place, class: "finding", tabindex: -1 },
    !settled && pictured.length > 0 && h("div", { class: "tiles" }, pictured.map(captioned)),
    h(
      "div",
      { class: "stack" },
      settled ? quiet(settled) : h("p", {}, text),
      !settled &&
        row(
          ...opens.map((one) => button(`Open ${named(one)}`, () => openClass(one))),
          !state.model.read_only &&
            [...fixes, dismissal].filter(Boolean).map(([words, work]) => button(words, work)),
        ),
    ),
  );
}

function showMore(kind, count) {
  const { audit } = state;
  update({ audit: { ...audit, shown: { ...audit.shown, [kind]: count + 4 * AT_ONCE } } });
}

function findingsOfKind(state, kind) {
  const { key, found } = state.audit;
  const rows = shownFindings(state, kind).map((one, place) => findingRow(state, one, place));
  const hidden = found[kind].length - rows.length;
  return h(
    "div",
    { key: `${key} ${kind}`, id: kind, tabindex: -1 },
    h("h3", {}, KINDS[kind][0], " ", h("span", { class: "badge" }, found.totals[kind])),
    h("ul", { class: "ruled" }, rows),
    hidden > 0 && button(`Show more (${hidden})`, () => showMore(kind, rows.length)),
    !hidden &&
      found.totals[kind] > rows.length &&
      quiet("Settle these and check again for the rest."),
  );
}

export const findingsView = (state) =>
  Object.keys(KINDS).map((kind) => findingsOfKind(state, kind));
