// One column of an answer as bars, with error bars for the 95% intervals.

import { label, line, linearScale, linearTicks, tickText } from "./axes.js";
import { fill, html, onWidth, svg } from "./dom.js";
import { counted, fixed } from "./numbers.js";
import { printable, shortened } from "./text.js";
import { isNoisy, isNumber, shownColumn } from "./values.js";

const MAX_BARS = 200;
const [ROW, BAR, AXIS, LETTER] = [30, 18, 22, 7.4]; // in pixels

/** Null if the answer has no number to draw. */
export function chartOf(answer) {
  const all = answer.columns.map((_, i) => i);
  const numeric = all.filter((i) => answer.rows.some((row) => isNumber(row[i])));
  if (!numeric.length) return null;
  const first = numeric.find((i) => isNoisy(answer, i)) ?? numeric.at(-1);
  const name = (i) => printable(answer.columns[i].name);
  const option = (i) => html("option", { value: i, selected: i === first }, name(i));
  const choice = html("select", { id: "charted" }, numeric.map(option));
  const box = html("div", { class: "scrolls", tabindex: 0, role: "group", "aria-label": "Chart" });
  const remark = html("p", { class: "quiet" });

  function draw() {
    const drawn = Number(choice.value);
    const keys = all.filter((i) => i !== drawn && !isNoisy(answer, i));
    const bars = barsOf(answer, drawn, keys);
    fill(box, picture(bars, name(drawn), box.clientWidth));
    fill(
      remark,
      isNoisy(answer, drawn) ? "Error bars show the 95% interval." : "This column has no interval.",
      bars.some(({ faint }) => faint) && " A hollow bar is mostly noise.",
      answer.rows.length > MAX_BARS &&
        ` Only the first ${MAX_BARS} of ${fixed(answer.rows.length)} rows are drawn.`,
    );
  }
  choice.addEventListener("change", draw);
  onWidth(box, draw);
  const element = html("div", { id: "chart" }, html("label", {}, "Chart of ", choice), box, remark);
  return { element, draw };
}

function barsOf(answer, drawn, keys) {
  const names = keys.map((i) => shownColumn(answer, i, MAX_BARS));
  return shownColumn(answer, drawn, MAX_BARS).map(({ value, margin, faint }, i) => ({
    name: names.map((column) => column[i].value).join(" · "),
    figure: `${value} ${margin}`.trim(),
    faint,
    value: answer.rows[i][drawn]?.number,
    ends: answer.intervals[i][drawn]?.map((end) => end?.number),
  }));
}

function picture(bars, title, room) {
  const width = Math.max(room, 220);
  const longest = Math.max(...bars.map(({ name }) => name.length));
  const letters = Math.min(longest, Math.floor(width / 3 / LETTER));
  const [left, right, bottom] = [letters * LETTER + 14, width - 18, AXIS + ROW * bars.length];
  const numbers = bars.flatMap(({ value, ends }) => [value, ...(ends ?? [])]);
  const finite = numbers.filter(Number.isFinite);
  const domain = [Math.min(0, ...finite), Math.max(0, ...finite)];
  const scale = linearScale(domain, [left, right]);
  const x = (value) => Math.max(left, Math.min(right, scale(value))); // an end may be infinite

  const barAt = ({ name, figure, faint, value, ends }, i) => {
    const y = AXIS + ROW * (i + 0.5);
    const [from, to] = [x(0), x(value)].sort((a, b) => a - b);
    const shape = { x: from, y: y - BAR / 2, width: to - from, height: BAR, rx: 2 };
    return svg(
      "g",
      {},
      svg("title", {}, `${shortened(name, 200)}${name && ": "}${figure}`),
      label(left - 8, y + 4, "end", "strong", shortened(name, letters)),
      Number.isFinite(value) && [
        svg("rect", { ...shape, class: faint ? "bar faint" : "bar" }),
        ends && errorBar(...ends.map(x), y),
      ],
    );
  };
  const summary = `${title}, as ${counted(bars.length, "bar")}. The table has the values.`;
  return svg(
    "svg",
    { width, height: bottom + 2, role: "img", "aria-label": summary },
    linearTicks(domain, (right - left) / 56).map((tick) => [
      line(x(tick), AXIS - 2, x(tick), bottom, tick ? "grid" : "axis"),
      label(x(tick), AXIS - 8, "middle", "", tickText(tick)),
    ]),
    bars.map(barAt),
  );
}

function errorBar(low, high, y) {
  const d = `M${low},${y - 5}v10M${low},${y}H${high}M${high},${y - 5}v10`;
  return !Number.isNaN(low + high) && svg("path", { d, class: "error-bar" });
}
