// Labelling the inbox by groups of similar items. Only the items shown and ticked are taught.
import { call } from "./api.js";
import { change, expecting, learned } from "./changes.js";
import { pickClass } from "./dialogs.js";
import { h } from "./dom.js";
import { inboxPicture } from "./pictures.js";
import { serial, state, update } from "./state.js";
import { button, problem, quiet, row } from "./widgets.js";
import { counted, noun, percent, quoted, shortName } from "./words.js";

const GROUPS_AT_ONCE = 12;

/** Sorting is slow and reshuffles everything, so it runs only when asked. */
export async function sortInbox() {
  const sorting = { key: serial() };
  update({ inboxView: "groups", groups: sorting });
  const outcome = await call("GET", "inbox/groups").then(
    ({ groups, accuracy_range: accuracy }) => ({
      accuracy,
      shown: GROUPS_AT_ONCE,
      list: groups.map((group) => ({ ...group, key: serial(), unticked: [] })),
    }),
    (error) => ({ problem: error.message }),
  );
  if (state.groups === sorting) update({ groups: { ...sorting, ...outcome } });
}

function amend({ key }, changes) {
  const list = state.groups?.list?.map((one) => (one.key === key ? { ...one, ...changes } : one));
  if (list) update({ groups: { ...state.groups, list } });
}

async function accept(group, items, to, model) {
  amend(group, { busy: true });
  const body = { ids: items.map(({ id }) => id), label: to.label, expect: expecting([to]) };
  const wording = (lesson) =>
    `Taught ${counted(learned(lesson), noun(model))} as ${quoted(Object.keys(lesson.added)[0])}.`;
  const lesson = await change(
    `teach ${counted(items.length, noun(model))} as ${quoted(to.label)}`,
    () => call("POST", "inbox/label", { body }),
    wording,
  );
  amend(group, { busy: false, done: lesson && wording(lesson) });
  if (lesson) update({ cards: null });
}

function groupView({ model, classes }, group) {
  const { key, guess, items, count, unticked, busy, done } = group;
  const title = guess ? `Looks like ${quoted(guess.label)}` : "Perhaps a new class";
  const frame = (...children) => h("li", { key, class: "group stack", tabindex: -1 }, ...children);
  if (done) return frame(quiet(done));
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
    if (to) await accept(group, ticked, to, model);
  };
  const disabled = Boolean(busy) || !ticked.length;
  return frame(
    row(
      h("h3", {}, title),
      !model.read_only && [
        guess &&
          button(`Accept ${ticked.length}`, () => accept(group, ticked, guess, model), {
            class: "primary",
            disabled,
          }),
        button(guess ? "Another class…" : `Name ${ticked.length}…`, name, {
          class: guess ? null : "primary",
          disabled,
        }),
      ],
    ),
    h("div", { class: "tiles" }, items.map(tile)),
    count > items.length && quiet(`Sort again afterwards for the other ${count - items.length}.`),
  );
}

export function groupsView(state) {
  const { list, shown, accuracy, problem: why } = state.groups;
  if (!list && !why) return [quiet("Sorting the inbox…")];
  const showMore = () => update({ groups: { ...state.groups, shown: shown + GROUPS_AT_ONCE } });
  return [
    problem(why),
    row(
      quiet(
        list?.length ? "Untick any that do not belong." : "There are no groups to offer.",
        accuracy && ` About ${accuracy.map(percent).join(" to ")} of the inbox is sorted rightly.`,
      ),
      button("Sort again", sortInbox),
    ),
    h(
      "ul",
      { id: "groups" },
      (list ?? []).slice(0, shown).map((group) => groupView(state, group)),
    ),
    list?.length > shown && button(`Show more (${list.length - shown})`, showMore),
  ];
}
