// An answer or a plan, with the query that it belongs to and what it cost.

import { chartOf } from "./chart.js";
import { downloadCsv } from "./csv.js";
import { button, byId, fill, html } from "./dom.js";
import { costText, counted } from "./numbers.js";
import { tableOf } from "./table.js";
import { oneLine, printable, shortened } from "./text.js";

/** `origin` is { sql, number?, edit? }, the last two for an answer from the history. */
export function showAnswer(answer, { sql, number, edit }) {
  const title = answer.is_plan ? "Plan" : `Answer${number ? ` ${number}` : ""}`;
  const rows = answer.is_plan ? "" : `${counted(answer.rows.length, "row")}. `;
  const receipt = rows + paid(answer, number);
  const chart = answer.is_plan ? null : chartOf(answer);
  const notes = answer.notes.map((note) => html("li", {}, printable(note)));

  const section = fill(
    byId("answer"),
    html(
      "div",
      { class: "heading" },
      html("h2", { id: "answer-title" }, title),
      html("span", { id: "receipt", class: "quiet" }, receipt),
      edit && button("Edit the query", edit, { id: "edit" }),
      !answer.is_plan && button("Download CSV", () => downloadCsv(answer), { id: "csv" }),
    ),
    html("p", { id: "asked" }, shortened(oneLine(sql), 400)),
    answer.is_plan
      ? planOf(answer)
      : html("div", { class: "views" }, tableOf(answer), chart?.element),
    notes.length > 0 && html("ul", { id: "notes", "aria-label": "Notes" }, notes),
  );
  section.hidden = false;
  chart?.draw();
  section.scrollIntoView({ block: "nearest" });
  fill(byId("progress"), `${title}: ${receipt}`);
}

function paid({ cost, replayed }, number) {
  if (number) return "Shown again, for free.";
  if (replayed) return `Paid for once, with ${costText(cost)}, and not charged again.`;
  return cost.epsilon ? `Charged ${costText(cost)}.` : "Free.";
}

function planOf(answer) {
  const lines = answer.rows.map(([cell]) => printable(cell?.text ?? ""));
  const scrolls = { class: "scrolls", tabindex: 0, role: "group", "aria-label": "Plan" };
  return html("pre", { id: "plan", ...scrolls }, lines.join("\n"));
}
