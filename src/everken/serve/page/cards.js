// Labelling the inbox one item at a time. A key press shows the next card at once, and the label
// follows in the background.
import { call } from "./api.js";
import { change, undoLast } from "./changes.js";
import { pickClass } from "./dialogs.js";
import { h } from "./dom.js";
import { exists, labelsOf, watch } from "./holdings.js";
import { labelItems } from "./labelling.js";
import { fetchPicture, largeInboxPicture, largePath } from "./pictures.js";
import { serial, state, update } from "./state.js";
import { keepLoaded } from "./sync.js";
import { chance } from "./trying.js";
import { button, problem, quiet, row } from "./widgets.js";
import { counted, noun, STRANGERS, shortName } from "./words.js";

const FETCHED = 20;
/** So many cards keep their places when the offer is renewed, since their pictures are at hand. */
const STEADY = 4;
const PICTURES_AHEAD = 8;
const KEYS = 6;
const ASK_AGAIN_MS = 1000;

/** When each card's answer reached the server. Cards fetched before then may still include it. */
const answeredAt = new Map();
let renewals = 0;
let timer = null;

function renew() {
  renewals++;
  update();
}

const onShow = ({ tab, inboxView }) => tab === "inbox" && inboxView === "cards";

watch((state) => onShow(state) && state.cards?.[0]?.taken && [state.cards[0].id]);

function setCards(cards) {
  update({ cards });
  for (const card of cards.slice(0, PICTURES_AHEAD)) if (!card.text) fetchPicture(largePath(card));
}

/** The card on show keeps its keys. Other classes take only those that are free. */
function withSameKeys(shown, fresh) {
  const now = (one) => fresh.candidates.find(({ id }) => id === one.id);
  const keyed = shown.candidates.slice(0, KEYS);
  const more = fresh.candidates.filter(({ id }) => !keyed.some((one) => one.id === id));
  const kept = (one) => (exists(state.classes, one) ? { ...one, probability: null } : more.shift());
  const candidates = keyed.map((one) => now(one) ?? kept(one) ?? one);
  return { ...fresh, candidates: [...candidates, ...more].slice(0, KEYS) };
}

/** Changes whenever the offer is worth renewing, but not for every item that is encoded. */
const inboxStage = ({ version, waiting, encoding }) => [
  version,
  waiting > 0,
  Math.ceil(encoding / 100),
];

async function loadCards() {
  const [asked, { returning }] = [serial(), state];
  const atHand = [returning, ...(state.cards ?? []).slice(0, STEADY).map(({ id }) => id)];
  // Those whose labels are on their way must not be lent to anyone else yet.
  const onTheirWay = [...answeredAt.keys()].filter((id) => answeredAt.get(id) === Infinity);
  const keep = [...atHand, ...onTheirWay.slice(-FETCHED)].filter(Boolean);
  const query = { count: FETCHED, top: 2 * KEYS, keep: keep.join() };
  const { items, outdated, elsewhere } = await call("GET", "inbox/next", { query });
  const open = items.filter(({ id }) => (answeredAt.get(id) ?? 0) < asked);
  const fresh = (id) => open.find((card) => card.id === id);
  const [shown, ...next] = (state.cards ?? []).slice(0, STEADY);
  // Even if someone else has dealt with it, the card on show goes only when it is answered:
  // otherwise a key meant for it could land on the next.
  const stays = (card) =>
    fresh(card.id)
      ? withSameKeys(card, fresh(card.id))
      : { ...card, taken: keep.includes(card.id) };
  const cards = [
    fresh(returning),
    shown && (fresh(returning) ? fresh(shown.id) : stays(shown)),
    ...next.map((card) => (keep.includes(card.id) ? fresh(card.id) : card)),
    ...open,
  ].filter(Boolean);
  setCards(cards.filter((card, place) => cards.findIndex(({ id }) => id === card.id) === place));
  update({ elsewhere, returning: state.returning === returning ? null : state.returning });
  clearTimeout(timer);
  if (outdated || (elsewhere && open.length < STEADY)) timer = setTimeout(renew, ASK_AGAIN_MS);
}

keepLoaded(
  "cards",
  (state) =>
    onShow(state) && [
      state.model.revision,
      inboxStage(state.model.inbox),
      [renewals, state.returning, !state.cards],
    ],
  loadCards,
);

// Coming back, the tab may have lost its items to others.
addEventListener("popstate", () => update({ cards: null }));
document.addEventListener("visibilitychange", renew);

const putAway = (card) => setCards((state.cards ?? []).filter(({ id }) => id !== card.id));

/** A card whose answer fails comes again, behind the one that is then on show. */
async function answer(card, send) {
  answeredAt.set(card.id, Infinity);
  putAway(card);
  const succeeded = await send();
  answeredAt.set(card.id, serial());
  if (!succeeded && state.cards?.every(({ id }) => id !== card.id)) {
    setCards(state.cards.toSpliced(1, 0, card));
  }
  renew();
}

const label = (card, to) => answer(card, () => labelItems([card], to));

const skip = (card) =>
  answer(card, () =>
    change(`skip ${shortName(card)}`, "POST", "inbox/skip", { body: { ids: [card.id] } }),
  );

function pass(card) {
  putAway(card);
  renew();
}

async function pick(card, classes) {
  const to = await pickClass(`Teach ${shortName(card)} as:`, classes, largeInboxPicture(card));
  if (to) label(card, to);
}

const keyButton = (key, content, action, props = {}) =>
  button([h("kbd", {}, key.toUpperCase()), content], action, {
    "aria-keyshortcuts": key,
    ...props,
  });

const undoKey = ({ undoable }) =>
  keyButton("u", undoable?.status === "done" ? `Undo: ${undoable.sentence}` : "Undo", undoLast, {
    id: "undo-last",
  });

function fate(holding) {
  if (!holding.in_inbox) return "This has been removed from the inbox.";
  if (holding.classes.length) {
    return `${holding.author ?? "Someone"} has labelled this ${labelsOf(holding)}.`;
  }
  return holding.skipped && "This has been skipped.";
}

function cardView({ model, classes, holdings }, card) {
  const holding = card.taken && holdings[card.id];
  const [news, isGone] = [holding && fate(holding), holding && !holding.in_inbox];
  const candidate = (one, place) =>
    exists(classes, one) &&
    h(
      "li",
      { key: one.id },
      keyButton(String(place + 1), chance(one), () => label(card, one)),
    );
  const frame = (...children) => h("div", { key: card.id, id: "card" }, ...children);
  const onward = news
    ? keyButton("s", "Next", () => pass(card))
    : keyButton("s", "Skip", () => skip(card));
  if (isGone) return frame(h("p", {}, news), h("div", { class: "stack" }, onward, undoKey(model)));
  const alike = counted(card.stands_for - 1, `other ${noun(model)}`);
  return frame(
    h(
      "figure",
      {},
      largeInboxPicture(card),
      h("figcaption", {}, card.source, card.stands_for > 1 && ` · like ${alike}`),
    ),
    !model.read_only &&
      h(
        "div",
        { class: "stack" },
        news
          ? h("p", { class: "failed" }, news)
          : card.unknown && quiet("This may be a new class."),
        h("ol", {}, card.candidates.slice(0, KEYS).map(candidate)),
        row(
          keyButton("/", card.candidates.length ? "Another class…" : "Name its class…", () =>
            pick(card, classes),
          ),
          keyButton("n", "None of these", () => label(card, { label: STRANGERS })),
          onward,
        ),
        undoKey(model),
      ),
  );
}

function whyNone({ model, cards, elsewhere, returning, unanswered }) {
  const { waiting, encoding } = model.inbox;
  if (cards && !returning && waiting > 0 && elsewhere >= waiting) {
    return "Others have all that is left. It comes to you if they stop.";
  }
  const more = !cards || returning || waiting > 0 || encoding > 0 || unanswered > 0;
  return more ? "Finding what to label next…" : "Nothing is waiting for a label.";
}

export function cardsView(state) {
  const { model, cards, returning, loadProblems } = state;
  return [
    problem(loadProblems.cards),
    cards?.length && !returning
      ? cardView(state, cards[0])
      : row(quiet(whyNone(state)), !model.read_only && undoKey(model)),
  ];
}
