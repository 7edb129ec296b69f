// Questions. Each resolves to its answer, or to null if it is cancelled.
import { h, holdFocus } from "./dom.js";
import { serial, state, update } from "./state.js";
import { button, quiet, textField } from "./widgets.js";
import { asLabel, counted, matching, quoted } from "./words.js";

const OPTIONS_SHOWN = 40;

/** `dialog.body(dialog)` draws what stands under its `question`. */
export function open(dialog) {
  state.dialog?.answer(null);
  const refocus = holdFocus();
  return new Promise((resolve) => {
    const answer = (value) => {
      update({ dialog: null });
      queueMicrotask(() => {
        refocus();
        resolve(value);
      });
    };
    update({ dialog: { ...dialog, key: serial(), answer } });
  });
}

export const edit = (changes) => update({ dialog: { ...state.dialog, ...changes } });

/** Resolves to one of `choices`. Enter alone cancels, so that nothing is destroyed by accident. */
export const choose = (question, choices, preview = null) =>
  open({ body: choicesBody, question, choices, preview });

export const askText = (question, verb, text, maxlength = null) =>
  open({ body: textBody, question, verb, text, maxlength });

/** Resolves to a class, or to {label, id: null} for a new one. The list holds still while open. */
export const pickClass = (question, classes, preview = null, mayBeNew = true) =>
  open({ body: pickerBody, question, classes, preview, mayBeNew, typed: "", place: 0 });

export const actions = (answer, ...others) =>
  h(
    "div",
    { class: "row end" },
    button("Cancel", () => answer(null)),
    ...others,
  );

const choicesBody = ({ choices, answer }) =>
  actions(
    answer,
    choices.map((choice) => button(choice, () => answer(choice), { class: "primary" })),
  );

function textBody({ verb, text, maxlength, answer }) {
  const onsubmit = (event) => {
    event.preventDefault();
    answer(event.target.elements[0].value);
  };
  const mounted = (input) => input.select();
  return h(
    "form",
    { onsubmit },
    h("input", {
      "aria-labelledby": "question",
      value: text,
      maxlength,
      autocomplete: "off",
      mounted,
    }),
    actions(answer, h("button", { class: "primary" }, verb)),
  );
}

function pickerBody(dialog) {
  const { classes, mayBeNew, typed, place, answer } = dialog;
  const label = asLabel(typed);
  const found = matching(classes, label);
  const options = found.slice(0, OPTIONS_SHOWN);
  const isNew = mayBeNew && label && !classes.some((one) => one.label === label);
  if (isNew) options.push({ label, id: null });
  const onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !options.length || !(step || event.key === "Enter")) return;
    event.preventDefault();
    if (!step) return event.repeat || answer(options[place]);
    edit({ place: (place + step + options.length) % options.length });
    queueMicrotask(() => document.getElementById("chosen").scrollIntoView({ block: "nearest" }));
  };
  const option = (one, number) =>
    h(
      "li",
      {
        key: one.id ?? "new",
        id: number === place ? "chosen" : null,
        role: "option",
        "aria-selected": number === place,
        onclick: (event) => event.detail < 2 && answer(one),
      },
      one.id === null ? h("b", {}, `New class ${quoted(one.label)}`) : one.label,
    );
  const field = textField(mayBeNew ? "Find or name a class" : "Find a class", {
    role: "combobox",
    "aria-controls": "options",
    "aria-expanded": options.length > 0,
    "aria-activedescendant": options.length ? "chosen" : null,
    maxlength: 500,
    oninput: (event) => edit({ typed: event.target.value, place: 0 }),
    onkeydown,
  });
  const hidden = found.length - OPTIONS_SHOWN;
  const list = { id: "options", role: "listbox", "aria-label": "Classes", tabindex: -1 };
  return h(
    "div",
    {},
    field,
    h("ul", { ...list, hidden: !options.length }, options.map(option)),
    hidden > 0 && quiet(`Type to search ${counted(hidden, "more class", "more classes")}.`),
    actions(answer),
  );
}

export function dialogView({ dialog }) {
  if (!dialog) return null;
  const mounted = (node) => {
    node.showModal();
    node.querySelector(dialog.wide ? ".primary:enabled" : "input, button")?.focus();
  };
  const oncancel = (event) => {
    event.preventDefault();
    dialog.answer(null);
  };
  return h(
    "dialog",
    {
      key: dialog.key,
      class: dialog.wide ? "wide" : null,
      "aria-labelledby": "question",
      mounted,
      oncancel,
    },
    h("p", { id: "question" }, dialog.question),
    dialog.preview,
    dialog.body(dialog),
  );
}
