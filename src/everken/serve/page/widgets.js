// Small parts that several views use.
import { h } from "./dom.js";
import { state, update } from "./state.js";

const SPARE_ROWS = 2;

/**
 * The second click of a double click is dropped, unless the button `repeats`: something else may be
 * under the pointer by then.
 */
export function button(content, action, { repeats = false, ...props } = {}) {
  const onclick = (event) => (repeats || event.detail < 2) && action();
  return h("button", { type: "button", onclick, ...props }, content);
}

export const quiet = (...text) => h("p", { class: "quiet" }, ...text);
export const problem = (text) => text && h("p", { class: "failed", role: "alert" }, text);
export const row = (...children) => h("div", { class: "row" }, ...children);

export const panel = (id, label, ...children) =>
  h("section", { key: id, id, "aria-label": label, tabindex: -1 }, ...children);

/** A form with one field, `input`. Its text goes to `action`, and comes back if that gives null. */
export function oneField(input, verb, action, props = {}) {
  const onsubmit = async (event) => {
    event.preventDefault();
    const field = event.target.elements[0];
    const text = field.value;
    field.value = "";
    if (text.trim() && (await action(text)) === null) field.value ||= text;
  };
  return h("form", { class: "row", onsubmit, ...props }, input, h("button", {}, verb));
}

export const textField = (label, props = {}) =>
  h("input", { "aria-label": label, placeholder: label, autocomplete: "off", ...props });

/** For an example, whose line breaks must survive a paste. Enter sends it, and Shift+Enter does not. */
export function exampleField(label) {
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  };
  return h("textarea", { "aria-label": label, placeholder: label, rows: 2, onkeydown });
}

/** Move focus once the change just made has been drawn. */
export const focusSoon = (id) => queueMicrotask(() => document.getElementById(id)?.focus());

/** Which of a long list's `count` items are in view, or nearly. */
export function inView(viewports, { id, key, count, rowHeight, columnWidth }) {
  const measured = viewports[id]?.key === key ? viewports[id] : { ...viewports[id], top: 0 };
  const { top, width = 0, height = 600 } = measured;
  const columns = columnWidth ? Math.max(1, Math.floor(width / columnWidth)) : 1;
  const rows = Math.ceil(count / columns);
  const shownRows = Math.ceil(height / rowHeight) + 2 * SPARE_ROWS;
  const firstRow = Math.max(
    0,
    Math.min(Math.floor(top / rowHeight) - SPARE_ROWS, rows - shownRows),
  );
  const end = Math.min(count, (firstRow + shownRows) * columns);
  return { columns, rows, firstRow, first: firstRow * columns, end };
}

/** A scrolling list that holds elements only for the items in view. A new `key` starts at the top. */
export function longList(viewports, shape, label, item) {
  const { id, key, rowHeight } = shape;
  const { columns, rows, firstRow, first, end } = inView(viewports, shape);
  const measure = (node) => {
    const viewport = {
      key,
      top: node.scrollTop,
      width: node.clientWidth,
      height: node.clientHeight,
    };
    if (viewport.width) update({ viewports: { ...state.viewports, [id]: viewport } });
  };
  const mounted = (node) => {
    if (viewports[id]?.key === key) node.scrollTop = viewports[id].top;
    const observer = new ResizeObserver(() =>
      node.isConnected ? measure(node) : observer.disconnect(),
    );
    observer.observe(node);
    measure(node);
  };
  const style = {
    height: `${rows * rowHeight}px`,
    paddingTop: `${firstRow * rowHeight}px`,
    gridAutoRows: `${rowHeight}px`,
    gridTemplateColumns: `repeat(${columns}, minmax(0, 1fr))`,
  };
  const onscroll = (event) => measure(event.target);
  const items = Array.from({ length: end - first }, (_, place) => item(first + place));
  return h(
    "div",
    { id, key, class: "long", role: "group", "aria-label": label, tabindex: 0, mounted, onscroll },
    h("ul", { style }, items),
  );
}
