// Showing a table's first rows, and asking which of its columns hold the texts and the labels.
import { actions, edit, open } from "./dialogs.js";
import { h } from "./dom.js";
import { quiet } from "./widgets.js";
import { named } from "./words.js";

/**
 * Resolves to {columns, label}: the fields that name the columns, and `to`'s label if all the rows
 * are to have it.
 */
export function askForColumns(path, table, labelled, to = null) {
  const { headings, text_columns: texts, label_columns: labels } = table;
  const sources = [
    to && { words: `All are ${named(to)}`, label: to.label },
    labels[1] && { words: "A column for each class" },
    ...headings.map((column) => ({ words: column, column })),
  ].filter(Boolean);
  const found = labels[1] ? Number(Boolean(to)) : sources.findIndex((s) => s.column === labels[0]);
  const source = labels.length ? found : to ? 0 : -1;
  const inDoubt = !texts.length || (labelled && source < 0);
  const question = inDoubt ? `Which columns of ${path} should be read?` : `Read ${path} like this?`;
  return open({ body, wide: true, question, table, labelled, texts, sources, source });
}

function body(dialog) {
  const { table, labelled, texts, sources, source, answer } = dialog;
  const { column, label } = (labelled && sources[source]) || {};
  const role = (heading) => (texts.includes(heading) ? "texts" : heading === column && "labels");
  const heading = (name) => {
    const checked = texts.includes(name);
    const chosen = table.headings.filter((one) => texts.includes(one) !== (one === name));
    const onchange = () => edit({ texts: chosen });
    const box = h("input", { type: "checkbox", checked, onchange });
    return h("th", { class: role(name) || null }, h("label", {}, box, name));
  };
  const cell = (text, place) => h("td", { class: role(table.headings[place]) || null }, text);
  const option = (words, value) => h("option", { value, selected: value === source }, words);
  const onchange = (event) => edit({ source: Number(event.target.value) });
  const onsubmit = (event) => {
    event.preventDefault();
    answer({ columns: { text_column: texts, label_column: column }, label });
  };
  const disabled = !texts.length || (labelled && (source < 0 || texts.includes(column)));
  return h(
    "form",
    { onsubmit },
    quiet("Tick the columns that hold the text. Several are joined."),
    h(
      "div",
      { class: "table", tabindex: 0, role: "group", "aria-label": "The first rows" },
      h(
        "table",
        {},
        h("tr", {}, table.headings.map(heading)),
        table.rows.map((cells) => h("tr", {}, cells.map(cell))),
      ),
    ),
    labelled &&
      h(
        "label",
        { class: "row" },
        "Column of labels",
        h(
          "select",
          { onchange },
          option("Choose…", -1),
          sources.map(({ words }, place) => option(words, place)),
        ),
      ),
    actions(answer, h("button", { class: "primary", disabled }, labelled ? "Teach" : "Add")),
  );
}
