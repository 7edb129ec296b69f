// Everything that the page knows. Views are functions of it, and only `update` changes it.
//
// A handler is given the objects that were drawn beside its button. It never reads here which class
// or picture it is about, since that may have changed by the time it gets its turn.

export const state = {
  /** "loading", "signed-out", "offline" or "ready". */
  connection: "loading",
  connectionProblem: null,
  /** The server's last account of the model and, unless it is `public`, the inbox. */
  model: null,
  /** Each is {id, label, count, description}. No id is ever given to another label. */
  classes: [],
  tab: "classes",
  dialog: null,
  author: "",
  /** The token of the action to tell of. The server says how it stands, in `model.actions`. */
  notice: null,
  /** Or a message about something that did not reach the server. */
  remark: null,
  /** Newest first. */
  failures: [],
  /** Each is {item, to}: a label that came after a colleague's. */
  disputes: [],
  /** By id, where the examples on screen stand. */
  holdings: {},
  unanswered: 0,
  /** Why a panel's contents could not be fetched, by the panel's name. */
  loadProblems: {},
  /** Scroll position and size of each long list, by its id. */
  viewports: {},

  search: "",
  /** The {id, label} of the class on show. It stays set if the class is deleted. */
  opened: null,
  examples: null,
  verdict: null,
  camera: { status: "off" },
  liveGuess: null,
  uploads: [],
  inboxView: "cards",
  /** The first is on show. Null until they are fetched. */
  cards: null,
  /** The id of an item that an undo has brought back, until its card has been fetched. */
  returning: null,
  /** How many items others have been lent. */
  elsewhere: 0,
  groups: null,
  audit: null,
  chosenPrecision: null,
  history: null,
};

const listeners = [];
let scheduled = false;

/** Listeners run before the next event does, so the screen never lags behind the state. */
export function update(changes = {}) {
  Object.assign(state, changes);
  if (scheduled) return;
  scheduled = true;
  queueMicrotask(() => {
    scheduled = false;
    for (const listener of listeners) listener(state);
  });
}

export const onUpdate = (listener) => listeners.push(listener);

let lastSerial = 0;
/** A number larger than any given before. */
export const serial = () => ++lastSerial;
