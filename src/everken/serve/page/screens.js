// The screens that stand in for the whole page: loading, signed out, offline, and a new model.
import { call, token } from "./api.js";
import { fail } from "./changes.js";
import { h } from "./dom.js";
import { update } from "./state.js";
import { refresh } from "./sync.js";
import { button, oneField, panel, problem, quiet, textField } from "./widgets.js";
import { megabytes, note } from "./words.js";

const PURPOSES = {
  things: ["Photos of things", "Products, animals, scenes. Class names alone are enough to start."],
  textures: ["Textures and parts", "Surfaces, defects, and whatever else words describe poorly."],
  text: ["Text in English", "Tickets, e-mails and other messages."],
  languages: ["Text in other languages", "About fifty languages, English too, alone or mixed."],
};

const screen = (id, title, ...children) => panel(id, title, h("h2", {}, title), ...children);

export const loadingScreen = () => screen("loading", "Loading the model…");

export function signInScreen({ connectionProblem }) {
  const signIn = (text) => {
    token.set(text.trim());
    update({ connection: "loading" });
    refresh();
  };
  const mounted = (input) => input.focus();
  return screen(
    "signed-out",
    "Sign in",
    quiet("This server needs the token that it was started with."),
    oneField(textField("Token", { type: "password", mounted }), "Sign in", signIn),
    problem(connectionProblem),
  );
}

export const offlineScreen = ({ connectionProblem }) =>
  screen(
    "offline",
    connectionProblem ? "The server cannot open the model" : "The server does not answer",
    problem(connectionProblem),
    quiet("Whatever it confirmed is saved. This page keeps trying, and carries on where it was."),
    h("div", {}, button("Try now", refresh)),
  );

async function start(purpose) {
  await call("POST", "start", { body: { purpose } }).catch((error) =>
    fail(`Could not start: ${error.message}`),
  );
  refresh();
}

export function startScreen({ model }) {
  const { choices, preparing, problem: why } = model.start;
  if (preparing) {
    const { encoder, downloaded_bytes: done, download_bytes: total } = preparing;
    const downloading = done < total;
    return screen(
      "start",
      `Getting the ${encoder} encoder ready`,
      h("progress", {
        "aria-label": "Progress",
        ...(downloading ? { value: done / total } : { key: "busy" }),
      }),
      quiet(
        downloading
          ? `Downloaded ${megabytes(done)} of ${megabytes(total)}. This happens only once.`
          : "Loading it. The first time can take a minute.",
      ),
    );
  }
  if (!choices.length)
    return screen("start", "This model has no encoder yet", problem(why && note(why)));
  const choice = ({ purpose, encoder, downloaded_bytes: done, download_bytes: total }) => {
    const [title, about] = PURPOSES[purpose];
    const cost = done < total ? `${megabytes(total - done)} to download` : "already downloaded";
    const content = [
      h("b", {}, title),
      h("span", {}, about),
      h("span", { class: "quiet" }, `Uses ${encoder}: ${cost}`),
    ];
    return button(content, () => start(purpose), { class: "choice" });
  };
  return screen(
    "start",
    "What is this model for?",
    quiet("The answer picks its encoder, the network that turns each example into numbers."),
    problem(why && note(why)),
    h("div", { class: "stack" }, choices.map(choice)),
  );
}
