// Who this tab is, and what it keeps across a reload. All that it keeps belongs to one model.
import { state, update } from "./state.js";

/** `crypto.randomUUID` exists only over HTTPS and on localhost. */
export const newToken = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

// It is in storage only while the page is away, or a duplicated tab would be the same person.
const kept = JSON.parse(sessionStorage.getItem("tab")) ?? {};
addEventListener("pageshow", () => sessionStorage.removeItem("tab"));

const token = kept.token ?? newToken();
const keepers = {};
let identity = null;
let lastChange = 0;
let replaced = false;

/** After a reload, `state[name]` is what `keep(state)` gave, if the model is still the same. */
export const keepAcrossReloads = (name, keep) => Object.assign(keepers, { [name]: keep });

addEventListener("pagehide", () => {
  const parts = Object.entries(keepers).map(([name, keep]) => [name, keep(state)]);
  const now = { token, identity, replaced, state: Object.fromEntries(parts) };
  sessionStorage.setItem("tab", JSON.stringify(identity === null ? { ...kept, token } : now));
});

/**
 * Whether the served model is the one that this page has shown. If not, the page starts afresh, so
 * that no upload, key press or open picker that was meant for one model can reach the other.
 */
export function recognise({ identity: served = "", last_change: last = 0 }) {
  if (identity === null && kept.identity === served && !kept.replaced) update(kept.state);
  if (identity === null && kept.replaced) {
    update({ remark: "Another model, or an earlier copy, has taken the place of the last." });
  }
  // A new model has no identity until its first change.
  identity ||= served;
  // A backup has the same identity, but a shorter history.
  const isAnother = identity !== served || last < lastChange;
  lastChange = last;
  if (isAnother && !replaced) {
    replaced = true;
    location.reload();
  }
  return !replaced;
}

export const isReplaced = () => replaced;

export function setAuthor(name) {
  localStorage.setItem("author", name);
  update({ author: name });
}
update({ author: localStorage.getItem("author") ?? "" });

export const introduction = (action = "") => ({
  "Everken-Tab": token,
  "Everken-Action": action,
  "Everken-Model": identity ?? "",
  "Everken-Author": encodeURIComponent(state.author.toWellFormed()),
});
