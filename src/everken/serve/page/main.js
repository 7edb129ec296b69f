// The whole page as a function of the state.
import { download, signOut, token } from "./api.js";
import { cameraBar } from "./camera.js";
import { fail, notices } from "./changes.js";
import { classDetail, classList } from "./classes.js";
import { dialogView } from "./dialogs.js";
import { h, render } from "./dom.js";
import { historyView } from "./history.js";
import { inboxView } from "./inbox.js";
import { publicView } from "./public.js";
import { qualityView } from "./quality.js";
import { loadingScreen, offlineScreen, signInScreen, startScreen } from "./screens.js";
import { onUpdate, state, update } from "./state.js";
import { poll } from "./sync.js";
import { tryView } from "./trying.js";
import { uploading, uploadsView } from "./uploads.js";
import { button, quiet } from "./widgets.js";
import { counted, noun, STRANGERS } from "./words.js";

const SCREENS = { loading: loadingScreen, "signed-out": signInScreen, offline: offlineScreen };
const TABS = {
  classes: ["Classes", (state) => [classList(state), classDetail(state), tryView(state)]],
  try: ["Try", tryView],
  inbox: ["Inbox", inboxView],
  quality: ["Quality", qualityView],
  history: ["History", historyView],
};

const saveModel = (name) =>
  download("model", name).catch((error) => fail(`Could not download the model. ${error.message}`));

function tabLinks({ tab, model }) {
  const link = ([name, [title]]) => {
    const waiting = name === "inbox" && model.inbox.waiting;
    return h(
      "a",
      { href: `#${name}`, "aria-current": name === tab ? "page" : null },
      title,
      waiting > 0 && h("span", { class: "badge" }, waiting),
    );
  };
  return h("nav", { "aria-label": "Views" }, Object.entries(TABS).map(link));
}

function summary({ model, classes }) {
  const strangers = classes.find(({ label }) => label === STRANGERS);
  const others = classes.filter((one) => one !== strangers);
  const examples = others.reduce((sum, { count }) => sum + count, 0);
  const parts = [
    model.name,
    counted(others.length, "class", "classes"),
    counted(examples, noun(model)),
    strangers && counted(strangers.count, "stranger"),
    model.read_only && "read-only",
  ];
  return h("p", { id: "summary", class: "quiet" }, parts.filter(Boolean).join(" · "));
}

function page(state) {
  const { connection, model, classes, tab, opened } = state;
  const ready = connection === "ready";
  const screen = SCREENS[connection] ?? (model.start && startScreen);
  const isPublic = !screen && model.public;
  const full = !screen && !isPublic;
  const layout = full
    ? `${tab} ${opened ? "opened" : ""} ${classes.length ? "" : "empty"}`
    : isPublic
      ? "public"
      : "screen";
  const view = screen || (isPublic ? publicView : TABS[tab][1]);
  const showsUploads = ready
    ? ["classes", "inbox"].includes(tab) || uploading(state)
    : connection === "offline" && model;
  return [
    h(
      "header",
      {},
      h("h1", {}, "everken"),
      full && tabLinks(state),
      full && summary(state),
      isPublic && quiet("Nothing that you try here is kept."),
      cameraBar(state),
    ),
    h(
      "main",
      { class: layout, tabindex: -1 },
      view(state),
      showsUploads && !model.public && uploadsView(state),
    ),
    h(
      "footer",
      { class: "row" },
      full && classes.length > 0 && button("Download model", () => saveModel(model.name)),
      ready && token.get() && button("Sign out", () => signOut()),
      h("a", { href: "docs" }, "API reference"),
    ),
    notices(state),
    dialogView(state),
  ];
}

function followAddress() {
  const name = state.model?.public ? "try" : location.hash.slice(1);
  update({ tab: Object.hasOwn(TABS, name) ? name : "classes", notice: null });
  scrollTo(0, 0);
}

let shownTab = null;
onUpdate((state) => {
  render(document.getElementById("app"), page(state));
  // A link changes the address before its event comes, and a render in between must not undo it.
  if (state.tab !== shownTab) history.replaceState(null, "", `#${state.tab}`);
  shownTab = state.tab;
});
addEventListener("hashchange", followAddress);
addEventListener("beforeunload", (event) => {
  if (state.unanswered || uploading(state)) event.preventDefault();
});
followAddress();
poll();
