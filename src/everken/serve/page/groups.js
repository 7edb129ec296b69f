// Labelling the inbox by groups of similar items. Only the items shown and ticked are taught.
import { call } from "./api.js";
import { pickClass } from "./dialogs.js";
import { h } from "./dom.js";
import { exists, labelsOf, watch } from "./holdings.js";
import { labelItems } from "./labelling.js";
import { inboxPicture } from "./pictures.js";
import { serial, state, update } from "./state.js";
import { button, problem, quiet, row } from "./widgets.js";
import { counted, named, noun, percent, shortName } from "./words.js";

const GROUPS_AT_ONCE = 12;

/** Sorting is slow and reshuffles everything, so it runs only when asked. */
export async function sortInbox() {
  const sorting = { key: serial() };
  update({ inboxView: "groups", groups: sorting, cards: null });
  const outcome = await call("GET", "inbox/groups").then(
    ({ groups, elsewhere, accuracy_range: accuracy }) => ({
      accuracy,
      elsewhere,
      shown: GROUPS_AT_ONCE,
      list: groups.map((group) => ({ ...group, key: serial(), unticked: [] })),
    }),
    (error) => ({ problem: error.message }),
  );
  if (state.groups === sorting) update({ groups: { ...sorting, ...outcome } });
}

const shownGroups = ({ list = [], shown }) => list.slice(0, shown);

watch(
  ({ tab, inboxView, groups }) =>
    tab === "inbox" &&
    inboxView === "groups" &&
    shownGroups(groups).flatMap(({ items }) => items.map(({ id }) => id)),
);

function amend({ key }, changes) {
  const list = state.groups?.list?.map((one) => (one.key === key ? { ...one, ...changes } : one));
  if (list) update({ groups: { ...state.groups, list } });
}

async function accept(group, items, to) {
  amend(group, { busy: true, asked: to.label });
  await labelItems(items, to, group.unticked);
  amend(group, { busy: false });
}

/** What has become of an item, or null while it is still on offer in this group. */
function fate(holding, { guess, asked }) {
  if (!holding) return null;
  if (holding.classes.length) return `taught as ${labelsOf(holding)}`;
  if (!holding.in_inbox) return "no longer in the inbox";
  if (holding.skipped) return "skipped";
  const label = [guess?.label, asked].find((one) => holding.declined.includes(one));
  return label ? `turned down as ${named({ label })}` : null;
}

function groupView({ model, classes, holdings }, group) {
  const { key, count, unticked, busy } = group;
  const guess = group.guess && exists(classes, group.guess) ? group.guess : null;
  const fates = Map.groupBy(group.items, ({ id }) => fate(holdings[id], group));
  const items = fates.get(null) ?? [];
  const outcomes = [...fates]
    .filter(([words]) => words)
    .map(([words, { length }]) => `${counted(length, noun(model))} ${words}.`);
  const frame = (...children) =>
    h(
      "li",
      { key, class: "group stack", tabindex: -1 },
      ...children,
      outcomes.length > 0 && quiet(outcomes.join(" ")),
    );
  if (!items.length) return frame();
  const ticked = items.filter(({ id }) => !unticked.includes(id));
  const tile = (item) => {
    const checked = ticked.includes(item);
    const others = unticked.filter((id) => id !== item.id);
    const onchange = () => amend(group, { unticked: checked ? [...others, item.id] : others });
    const box = h("input", { type: "checkbox", checked, onchange, "aria-label": shortName(item) });
    return h("label", { key: item.id }, inboxPicture(item), box);
  };
  const name = async () => {
    const to = await pickClass(`Teach ${counted(ticked.length, noun(model))} as:`, classes);
    if (to) await accept(group, ticked, to);
  };
  const disabled = Boolean(busy) || !ticked.length;
  const other = group.guess
    ? `${named(group.guess)} has been renamed, merged or removed.`
    : "Perhaps a new class";
  const more = count - group.items.length;
  return frame(
    row(
      h("h3", {}, guess ? `Looks like ${named(guess)}` : other),
      !model.read_only && [
        guess &&
          button(`Accept ${ticked.length}`, () => accept(group, ticked, guess), {
            class: "primary",
            disabled,
          }),
        button(group.guess ? "Another class…" : `Name ${ticked.length}…`, name, {
          class: guess ? null : "primary",
          disabled,
        }),
      ],
    ),
    h("div", { class: "tiles" }, items.map(tile)),
    more > 0 && quiet(`The sorting found ${more} more. Sort again afterwards for those.`),
  );
}

export function groupsView(state) {
  const { list, shown, accuracy, elsewhere, problem: why } = state.groups;
  if (!list && !why) return [quiet("Sorting the inbox…")];
  const showMore = () => update({ groups: { ...state.groups, shown: shown + GROUPS_AT_ONCE } });
  return [
    problem(why),
    row(
      quiet(
        list?.length ? "Untick any that do not belong." : "The sorting found no groups to offer.",
        elsewhere > 0 && " It left out what others were labelling.",
        accuracy &&
          ` About ${accuracy.map((share) => percent(share)).join(" to ")} of its guesses are right.`,
      ),
      button("Sort again", sortInbox),
    ),
    h(
      "ul",
      { id: "groups" },
      shownGroups(state.groups).map((group) => groupView(state, group)),
    ),
    list?.length > shown && button(`Show more (${list.length - shown})`, showMore),
  ];
}
