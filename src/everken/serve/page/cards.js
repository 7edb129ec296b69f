// Labelling the inbox one item at a time. A key press shows the next card at once, and the label
// follows in the background.
import { call } from "./api.js";
import { change, expecting, undo } from "./changes.js";
import { pickClass } from "./dialogs.js";
import { h } from "./dom.js";
import { fetchPicture, largeInboxPicture, largePath } from "./pictures.js";
import { serial, state, update } from "./state.js";
import { keepLoaded } from "./sync.js";
import { chance } from "./trying.js";
import { button, problem, quiet, row } from "./widgets.js";
import { counted, noun, quoted, shortName } from "./words.js";

const FETCHED = 24;
const MOST_FETCHED = 100;
/** So many cards keep their places when the offer is renewed, since their pictures are at hand. */
const STEADY = 4;
const PICTURES_AHEAD = 8;
const KEYS = 6;

/** When each card's answer reached the server. Cards fetched before then may still include it. */
const answeredAt = new Map();
/** This tab's labels, for undoing one after another. */
const labelled = [];
let sent = Promise.resolve();
let answers = 0;

const onShow = ({ tab, inboxView, connection }) =>
  connection === "ready" && tab === "inbox" && inboxView === "cards";

function setCards(cards) {
  update({ cards });
  for (const card of cards.slice(0, PICTURES_AHEAD)) if (!card.text) fetchPicture(largePath(card));
}

/** The card on show keeps its keys as they are. New classes may only take keys that are free. */
function withMoreCandidates(shown, fresh) {
  const known = new Set(shown.candidates.map(({ id }) => id));
  const more = fresh.candidates.filter(({ id }) => !known.has(id));
  return { ...shown, candidates: [...shown.candidates, ...more].slice(0, KEYS) };
}

/** Changes whenever the offer is worth renewing, but not for every item that is encoded. */
const inboxStage = ({ total, skipped, waiting, encoding }) => [
  total,
  skipped,
  waiting > 0,
  Math.ceil(encoding / 100),
];

keepLoaded(
  "cards",
  (state) =>
    onShow(state) && [state.model.revision, inboxStage(state.model.inbox), answers, !state.cards],
  async () => {
    const [asked, keep] = [serial(), (state.cards ?? []).slice(0, STEADY).map(({ id }) => id)];
    // The server still offers the cards whose labels are on their way to it.
    const count = Math.min(MOST_FETCHED, FETCHED + state.unanswered);
    const query = { count, top: KEYS, keep: keep.join() };
    const { items } = await call("GET", "inbox/next", { query });
    const open = items.filter(({ id }) => (answeredAt.get(id) ?? 0) < asked);
    const [shown, ...next] = (state.cards ?? []).slice(0, STEADY);
    if (!shown) return setCards(open);
    const fresh = ({ id }) => open.find((card) => card.id === id);
    // Even if someone else has labelled it, the card on show goes only when it is answered:
    // otherwise a key meant for it could land on the next.
    const steady = [
      fresh(shown) ? withMoreCandidates(shown, fresh(shown)) : shown,
      ...next
        .filter((card) => fresh(card) || !keep.includes(card.id))
        .map((card) => fresh(card) ?? card),
    ];
    setCards([...steady, ...open.filter(({ id }) => !steady.some((card) => card.id === id))]);
  },
);

/** Requests go one at a time, in the order of the key presses. */
function inTurn(work) {
  update({ unanswered: state.unanswered + 1 });
  sent = sent.then(work).finally(() => {
    answers++;
    update({ unanswered: state.unanswered - 1 });
  });
}

function answer(card, work) {
  answeredAt.set(card.id, Infinity);
  setCards((state.cards ?? []).filter(({ id }) => id !== card.id));
  inTurn(async () => {
    await work();
    answeredAt.set(card.id, serial());
  });
}

const label = (card, to) =>
  answer(card, async () => {
    const body = { ids: [card.id], label: to.label, expect: expecting([to]) };
    const lesson = await change(
      `teach ${shortName(card)} as ${quoted(to.label)}`,
      () => call("POST", "inbox/label", { body }),
      ({ added }) => `Taught ${shortName(card)} as ${quoted(Object.keys(added)[0])}.`,
    );
    if (lesson) labelled.push({ card, change: lesson.change });
  });

const skip = (card) =>
  answer(card, () =>
    change(
      `skip ${shortName(card)}`,
      () => call("POST", "inbox/skip", { body: { ids: [card.id] } }),
      () => `Skipped ${shortName(card)}.`,
    ),
  );

const undoLast = () =>
  inTurn(async () => {
    const last = labelled.pop();
    if (last && (await undo(last.change))) {
      setCards([last.card, ...(state.cards ?? []).filter(({ id }) => id !== last.card.id)]);
    }
  });

async function pick(card, classes) {
  const to = await pickClass(`Teach ${shortName(card)} as:`, classes, largeInboxPicture(card));
  if (to) label(card, to);
}

// A key presses the button that shows it, so it can only do what is on the screen.
addEventListener("keydown", (event) => {
  const typing = event.target.matches?.("input, textarea");
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  if (!onShow(state) || state.dialog || typing || modified || event.repeat) return;
  const keyed = [...document.querySelectorAll("[aria-keyshortcuts]")];
  const pressed = keyed.find(
    (node) => node.described["aria-keyshortcuts"] === event.key.toLowerCase(),
  );
  if (!pressed) return;
  event.preventDefault();
  pressed.click();
});

const keyButton = (key, content, action) =>
  button([h("kbd", {}, key.toUpperCase()), content], action, { "aria-keyshortcuts": key });

function cardView({ model, classes }, card) {
  const candidate = (one, place) =>
    h(
      "li",
      { key: one.id },
      keyButton(String(place + 1), chance(one), () => label(card, one)),
    );
  const alike = counted(card.stands_for - 1, `other ${noun(model)}`);
  return h(
    "div",
    { key: card.id, id: "card" },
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
        card.unknown && quiet("This may be a new class."),
        h("ol", {}, card.candidates.map(candidate)),
        row(
          keyButton("/", card.candidates.length ? "Another class…" : "Name its class…", () =>
            pick(card, classes),
          ),
          keyButton("s", "Skip", () => skip(card)),
          keyButton("u", "Undo last", undoLast),
        ),
      ),
  );
}

export function cardsView(state) {
  const { model, cards, loadProblems, unanswered } = state;
  const { waiting, encoding } = model.inbox;
  const more = !cards || waiting > 0 || encoding > 0 || unanswered > 0;
  return [
    problem(loadProblems.cards),
    cards?.length
      ? cardView(state, cards[0])
      : row(
          quiet(more ? "Finding what to label next…" : "Nothing is waiting for a label."),
          labelled.length > 0 && keyButton("u", "Undo last", undoLast),
        ),
  ];
}
