// The tables and their columns. Pressing a column's name writes it into the query.

import { button, byId, fill, html } from "./dom.js";
import { identifier } from "./sql.js";
import { printable } from "./text.js";

export function showSchema(tables, insert) {
  const column = ({ name, type, declared }) =>
    html(
      "li",
      {},
      button(printable(name), () => insert(identifier(name)), {
        class: "link",
        title: "Write into the query",
      }),
      html("span", { class: "type" }, printable(type)),
      declared && html("span", { class: "declared" }, printable(declared)),
    );
  const table = ({ name, rows, columns }, i) =>
    html(
      "details",
      { open: i === 0 },
      html("summary", {}, html("b", {}, printable(name)), " ", html("small", {}, printable(rows))),
      html("ul", {}, columns.map(column)),
    );
  fill(byId("schema"), tables.map(table));
}
