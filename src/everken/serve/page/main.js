// The whole page as a function of the state.
import { download, signOut, token } from "./api.js";
import { cameraBar } from "./camera.js";
import { fail } from "./changes.js";
import { classDetail, classList } from "./classes.js";
import { askText, dialogView } from "./dialogs.js";
import { h, render } from "./dom.js";
import { historyView } from "./history.js";
import { inboxView } from "./inbox.js";
import "./keys.js";
import { messages } from "./messages.js";
import { VIEWS } from "./navigation.js";
import { publicView } from "./public.js";
import { qualityView } from "./quality.js";
import { loadingScreen, offlineScreen, signInScreen, startScreen } from "./screens.js";
import { onUpdate, state } from "./state.js";
import { poll } from "./sync.js";
import { isReplaced, setAuthor } from "./tab.js";
import { tryView } from "./trying.js";
import { uploading } from "./uploads.js";
import { endedUploads } from "./uploads-view.js";
import { button, quiet } from "./widgets.js";
import { asLabel, counted, noun, STRANGERS } from "./words.js";

const NAME_LENGTH = 100;
const SCREENS = { loading: loadingScreen, "signed-out": signInScreen, offline: offlineScreen };
const TABS = {
  classes: (state) => [classList(state), classDetail(state), tryView(state)],
  try: tryView,
  inbox: inboxView,
  quality: qualityView,
  history: historyView,
};

const saveModel = () =>
  download("model").catch((error) => fail(`Could not download the model: ${error.message}`));

async function askForName(author) {
  const question = "Your name, which History shows beside your changes:";
  const name = await askText(question, "Save", author, NAME_LENGTH);
  if (name !== null) setAuthor(asLabel(name));
}

const nameButton = ({ author }) =>
  button(author || "Your name…", () => askForName(author), { id: "author", class: "plain" });

function tabLinks({ tab, model }) {
  const link = ([name, title]) => {
    const waiting = name === "inbox" && model.inbox.waiting;
    return h(
      "a",
      { href: `#${name}`, "aria-current": name === tab ? "page" : null },
      title,
      waiting > 0 && h("span", { class: "badge" }, waiting),
    );
  };
  return h("nav", { "aria-label": "Views" }, Object.entries(VIEWS).map(link));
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
  const view = screen || (isPublic ? publicView : TABS[tab]);
  return [
    h(
      "header",
      {},
      h("h1", {}, "everken"),
      full && tabLinks(state),
      full && summary(state),
      full && !model.read_only && nameButton(state),
      isPublic && quiet("Nothing that you try here is kept."),
      cameraBar(state),
    ),
    h("main", { class: layout, tabindex: -1 }, view(state), full && endedUploads(state)),
    h(
      "footer",
      { class: "row" },
      full && classes.length > 0 && button("Download model", saveModel),
      ready && token.get() && button("Sign out", () => signOut()),
      h("a", { href: "docs" }, "API reference"),
    ),
    messages(state),
    dialogView(state),
  ];
}

onUpdate((state) => render(document.getElementById("app"), page(state)));
addEventListener("beforeunload", (event) => {
  if ((state.unanswered || uploading(state)) && !isReplaced()) event.preventDefault();
});
poll();
