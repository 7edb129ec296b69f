// Keeping up with the server. Each kind of thing has one request out at a time, so an old answer
// can never overtake a new one.
import { call, pause } from "./api.js";
import { onUpdate, state, update } from "./state.js";
import { recognise } from "./tab.js";

const POLL_MS = 800;
const PUBLIC_POLL_MS = 3000;
const POLL_TIMEOUT_MS = 30_000;
const RETRY_MS = 1500;

let running = null;
let queued = null;

/** Resolves once the state is at least as new as this call. */
export function refresh() {
  if (!running) {
    running = fetchState().finally(() => {
      running = null;
    });
    return running;
  }
  queued ??= running.then(() => {
    queued = null;
    return refresh();
  });
  return queued;
}

async function fetchState() {
  if (state.connection === "signed-out") return;
  const { notice, failures, uploads, tab } = state;
  const actions = [notice, ...[...uploads, ...failures.slice(0, 5)].map(({ action }) => action)];
  const query = {
    since: state.model?.revision,
    actions: actions.filter(Boolean).join(),
    labelling: tab === "inbox" && !document.hidden,
  };
  const ask = () => call("GET", "state", { query, signal: AbortSignal.timeout(POLL_TIMEOUT_MS) });
  try {
    // One lost answer does not mean that the server is down.
    const { classes, ...model } = await ask().catch((error) => {
      if (error.status) throw error;
      return ask();
    });
    if (state.connection === "signed-out" || !recognise(model)) return;
    update({ connection: "ready", connectionProblem: null, model: { ...model, notice } });
    if (classes) update({ classes });
  } catch (error) {
    if (state.connection === "signed-out") return;
    update({ connection: "offline", connectionProblem: error.status ? error.message : null });
  }
}

export async function poll() {
  document.addEventListener("visibilitychange", refresh);
  for (;;) {
    if (!document.hidden || !state.model) await refresh();
    await pause(state.model?.public ? PUBLIC_POLL_MS : POLL_MS);
  }
}

/**
 * Run `load(request)` whenever `wanted(state)` differs from the request last loaded. `wanted` gives
 * any plain value, or a false one while the panel is not on show.
 */
export function keepLoaded(name, wanted, load) {
  let loaded = null;
  let busy = false;
  const report = (problem) => update({ loadProblems: { ...state.loadProblems, [name]: problem } });
  onUpdate(async () => {
    const request = state.connection === "ready" && wanted(state);
    const key = JSON.stringify(request);
    if (!request) loaded = null;
    if (!request || busy || key === loaded) return;
    busy = true;
    try {
      await load(request);
      loaded = key;
    } catch (error) {
      await refresh();
      if (key === JSON.stringify(wanted(state))) {
        report(error.message);
        await pause(RETRY_MS);
      }
      busy = false;
      return update();
    }
    busy = false;
    report(null);
  });
}
