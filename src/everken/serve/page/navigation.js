// The view and the opened class live in the browser's history, so Back and a reload find them.
import { onUpdate, state, update } from "./state.js";
import { focusSoon } from "./widgets.js";

export const VIEWS = {
  classes: "Classes",
  try: "Try",
  inbox: "Inbox",
  quality: "Quality",
  history: "History",
};

const place = () => ({ opened: state.opened, identity: state.model?.identity });

function follow() {
  const name = state.model?.public ? "try" : location.hash.slice(1);
  const tab = Object.hasOwn(VIEWS, name) ? name : "classes";
  if (tab !== state.tab) update({ tab, notice: null, remark: null, history: null });
  if (!state.model) return;
  if (history.state?.identity === state.model.identity) update({ opened: history.state?.opened });
  history.replaceState(place(), "");
}

/** Change which class is on show, without going there. */
export function setOpened(one) {
  update({ opened: one && { id: one.id, label: one.label } });
  history.replaceState(place(), "");
}

export function openClass(one, takesFocus = true) {
  const isSamePlace = state.tab === "classes" && Boolean(state.opened) === Boolean(one);
  if (!isSamePlace) history.pushState(null, "", "#classes");
  if (state.tab !== "classes") scrollTo(0, 0);
  update({ tab: "classes" });
  setOpened(one);
  if (takesFocus) focusSoon(one ? "class-title" : "find-class");
}

let followed;
onUpdate(({ model }) => {
  if (!model || followed === (model.identity ?? "")) return;
  followed = model.identity ?? "";
  follow();
});
addEventListener("popstate", () => {
  follow();
  scrollTo(0, 0);
});
follow();
