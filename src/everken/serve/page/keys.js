// A key presses the button that shows it, so it can only do what is on the screen. Only U works
// in every view.
import { undoLast } from "./changes.js";
import { state } from "./state.js";

addEventListener("keydown", (event) => {
  const typing = event.target.matches?.(
    "input:not([type=checkbox], [type=range]), textarea, select",
  );
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  const mayChange = state.connection === "ready" && !state.model.read_only && !state.model.start;
  if (!mayChange || state.dialog || typing || modified || event.repeat) return;
  const key = event.key?.toLowerCase();
  const keyed = [...document.querySelectorAll("[aria-keyshortcuts]")];
  const pressed = keyed.find((node) => node.described["aria-keyshortcuts"] === key);
  if (!pressed && key !== "u") return;
  event.preventDefault();
  if (pressed) pressed.click();
  else undoLast();
});
