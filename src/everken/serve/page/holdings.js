// Where the examples on screen stand now, by the server's word. The tab remembers no outcome.
import { call } from "./api.js";
import { update } from "./state.js";
import { keepLoaded } from "./sync.js";
import { named } from "./words.js";

const watchers = [];

/** Keep `state.holdings` up to date for the ids that `wanted(state)` gives. */
export const watch = (wanted) => watchers.push(wanted);

export async function fetchHoldings(ids) {
  return await call("POST", "holdings", { body: { ids } });
}

keepLoaded(
  "holdings",
  (state) => {
    const ids = state.model.public ? [] : watchers.flatMap((wanted) => wanted(state) || []);
    return [[...new Set(ids)], ids.length && [state.model.revision, state.model.inbox.version]];
  },
  async ([ids]) => update({ holdings: ids.length ? await fetchHoldings(ids) : {} }),
);

export const holds = ({ classes }, label) => classes.some((one) => one.label === label);
export const labelsOf = ({ classes }) => classes.map(named).join(" and ");

const liveIds = new WeakMap();

/** Whether a class that was drawn earlier is still there, under the same name. */
export function exists(classes, one) {
  if (!liveIds.has(classes)) liveIds.set(classes, new Map(classes.map((c) => [c.id, c.label])));
  return liveIds.get(classes).get(one.id) === one.label;
}
