// Giving items of the inbox a label, and settling it where a colleague gave another first.
import { change, expecting, move, say } from "./changes.js";
import { h } from "./dom.js";
import { fetchHoldings, holds, labelsOf, watch } from "./holdings.js";
import { smallPicture } from "./pictures.js";
import { onUpdate, state, update } from "./state.js";
import { refresh } from "./sync.js";
import { keepAcrossReloads } from "./tab.js";
import { button } from "./widgets.js";
import { counted, named, noun, shortName } from "./words.js";

keepAcrossReloads("disputes", ({ disputes }) => disputes);
watch(({ disputes }) => disputes.map(({ item }) => item.id));

const drop = (ids) =>
  update({ disputes: state.disputes.filter(({ item }) => !ids.includes(item.id)) });

const isDisputed = (holding, to) => holding.classes.length > 0 && !holds(holding, to.label);

/** Resolves to whether any of the items has another label than `to`. */
async function dispute(items, to) {
  const holdings = await fetchHoldings(items.map(({ id }) => id)).catch(() => ({}));
  const disputed = items.filter(({ id }) => holdings[id] && isDisputed(holdings[id], to));
  drop(disputed.map(({ id }) => id));
  const added = disputed.map(({ id, source, text }) => ({ item: { id, source, text }, to }));
  update({ holdings: { ...state.holdings, ...holdings }, disputes: [...state.disputes, ...added] });
  return disputed.length > 0;
}

onUpdate(({ disputes, holdings }) => {
  const isOver = ({ item, to }) => holdings[item.id] && !isDisputed(holdings[item.id], to);
  if (disputes.some(isOver)) drop(disputes.filter(isOver).map(({ item }) => item.id));
});

/** `declined` are the items that were unticked, and so are not of this class. */
export async function labelItems(items, to, declined = []) {
  const ids = items.map(({ id }) => id);
  const what = items[1] ? counted(items.length, noun(state.model)) : shortName(items[0]);
  let lost = false;
  const explain = async ({ status }) => {
    lost = status === 409 && (await dispute(items, to));
    if (lost) update({ notice: null });
    refresh();
    return lost;
  };
  const withdraw = () => {
    if (lost) drop(ids);
    if (lost) say("Your label was not taught, so there is nothing to undo.");
    return lost;
  };
  const body = { ids, label: to.label, declined, expect: expecting([to]) };
  const request = { body, explain, withdraw };
  const lesson = await change(`teach ${what} as ${named(to)}`, "POST", "inbox/label", request);
  const left = items.filter(({ id }) => lesson?.disputed.includes(id));
  if (left.length) await dispute(left, to);
  return Boolean(lesson) || lost;
}

export function disputeView({ disputes, holdings }) {
  const [{ item, to } = {}] = disputes;
  const holding = item && holdings[item.id];
  if (!(holding && isDisputed(holding, to))) return null;
  const overrule = async () => (await move(item, holding.classes[0], to)) && drop([item.id]);
  const theirs = `${holding.author ?? "Someone"} labelled ${shortName(item)} ${labelsOf(holding)}.`;
  return h(
    "div",
    { key: item.id, id: "dispute", class: "notice failed" },
    !item.text && smallPicture(item),
    h(
      "div",
      { class: "grow" },
      h("p", {}, `${theirs} You chose ${named(to)}.`),
      item.text && smallPicture(item),
      disputes[1] && h("p", { class: "quiet" }, `${disputes.length - 1} more to settle.`),
    ),
    button(`Keep ${labelsOf(holding)}`, () => drop([item.id])),
    button(`Change to ${named(to)}`, overrule),
  );
}
