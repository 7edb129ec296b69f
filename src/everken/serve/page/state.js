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
  /** The last change that succeeded, and every one that failed and has not been dismissed. */
  notice: null,
  failures: [],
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
  groups: null,
  audit: null,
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
