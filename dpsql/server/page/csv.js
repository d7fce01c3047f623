// An answer as CSV, as `as_csv` in dpsql/cli/formats.py writes it.

import { html } from "./dom.js";
import { isNumber } from "./values.js";

const FORMULA = /^(?:[\s\0-\x1f\x85\u200b]*[-=+@\uff0b\uff0d\uff1d\uff20]|[\t\r])/;
const NUMBER = /^[-+](\d*|\d*\.\d*|\d+(\.\d*)?e[-+]?\d+)$/i;

export function downloadCsv(answer) {
  const header = answer.columns.map((column) => ({ text: column.name }));
  const lines = [header, ...answer.rows].map((row) => `${row.map(field).join(",") || '""'}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv;charset=utf-8" }));
  html("a", { href, download: "answer.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Text that a spreadsheet would run gets a leading apostrophe. */
function field(cell) {
  if (!cell) return "";
  const runs = !isNumber(cell) && FORMULA.test(cell.text) && !NUMBER.test(cell.text);
  const text = runs ? `'${cell.text}` : cell.text;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
