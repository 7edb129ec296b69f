// The whole page of a public server, which gives only predictions and class names.
import { h } from "./dom.js";
import { update } from "./state.js";
import { tryView } from "./trying.js";
import { longList, panel, quiet, textField } from "./widgets.js";
import { counted, matching, quoted } from "./words.js";

const NAME_HEIGHT = 28;
const SEARCHED_FROM = 12;

function classNames({ classes, search, viewports }) {
  const found = matching(classes, search);
  const shape = { id: "names", key: search, count: found.length, rowHeight: NAME_HEIGHT };
  const item = (place) => {
    const { id, label } = found[place];
    return h("li", { key: id, title: label }, label);
  };
  return panel(
    "class-names",
    "Classes",
    h("h2", {}, `It knows ${counted(classes.length, "class", "classes")}`),
    (search || classes.length >= SEARCHED_FROM) &&
      textField("Find a class", {
        type: "search",
        value: search,
        oninput: (event) => update({ search: event.target.value }),
      }),
    found.length > 0 && longList(viewports, shape, "All classes", item),
    search && !found.length && quiet(`No class matches ${quoted(search)}.`),
  );
}

export const publicView = (state) => [state.model.reads && tryView(state), classNames(state)];
