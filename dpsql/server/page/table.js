// An answer as a table, with each value's ±.

import { html } from "./dom.js";
import { fixed } from "./numbers.js";
import { printable, shortened } from "./text.js";
import { isNumber, shownColumn } from "./values.js";

const [MAX_ROWS, MAX_CELLS, MAX_CHARACTERS] = [1000, 20_000, 1000];
const FAINT_MARK = "≈";

export function tableOf(answer) {
  const most = Math.max(1, Math.min(MAX_ROWS, Math.floor(MAX_CELLS / answer.columns.length)));
  const columns = answer.columns.map(({ name, type }, i) => {
    const cells = shownColumn(answer, i, most);
    const kind = answer.rows.some((row) => isNumber(row[i])) && "number";
    const width = Math.max(0, ...cells.map(({ margin }) => margin.length));
    return { name: printable(name), type, cells, kind, width };
  });
  const header = ({ name, type, kind }) =>
    html("th", { scope: "col", class: kind, title: printable(type) }, name);
  const row = (values, i) =>
    html("tr", {}, columns.map((column, j) => cellOf(column, column.cells[i], values[j])));
  const table = html(
    "table",
    {},
    html("thead", {}, html("tr", {}, columns.map(header))),
    html("tbody", {}, answer.rows.slice(0, most).map(row)),
  );
  return html(
    "div",
    { id: "table" },
    html("div", { class: "scrolls", tabindex: 0, role: "group", "aria-label": "Table" }, table),
    remarks(answer.rows.length, most, columns).map((text) => html("p", { class: "quiet" }, text)),
  );
}

function cellOf({ kind, width }, { value, margin, faint }, cell) {
  const mark = { class: "mark", role: "img", "aria-label": "mostly noise:", title: "Mostly noise" };
  return html(
    "td",
    { class: [kind, faint && "faint", !cell && "null"].filter(Boolean).join(" ") },
    faint && html("span", mark, `${FAINT_MARK} `),
    shortened(value, MAX_CHARACTERS),
    margin && html("span", { class: "margin" }, ` ${margin.padEnd(width)}`),
  );
}

function remarks(rows, most, columns) {
  const faint = columns.flatMap(({ name, cells }) => {
    const count = cells.filter((cell) => cell.faint).length;
    return count ? [`${fixed(count)} in ${name}`] : [];
  });
  return [
    !rows && "The answer has no rows.",
    rows > most &&
      `Only the first ${fixed(most)} of ${fixed(rows)} rows are shown. The CSV has all.`,
    columns.some(({ width }) => width) && "± is the longer side of a value’s 95% interval.",
    faint.length &&
      `${FAINT_MARK} marks what is mostly noise, with a ± of half its size or more: ` +
        `${faint.join(", ")}.`,
  ].filter(Boolean);
}
