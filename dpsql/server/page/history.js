// The analyst's paid queries, the latest first.

import { button, byId, fill, html } from "./dom.js";
import { costText } from "./numbers.js";
import { oneLine, shortened } from "./text.js";

const PAGE = 20;
const INCIDENT = "Incident: this query suspended your paid queries";
const WHEN = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
});

export class History {
  #list = byId("history");
  #earlier = byId("earlier");
  #api;
  #open;
  #oldest;
  #loads = 0;

  constructor(api, open) {
    this.#api = api;
    this.#open = open;
    this.#earlier.addEventListener("click", () => this.load(this.#oldest));
  }

  /** Show the latest entries, or add those before a number. */
  async load(before) {
    const load = ++this.#loads;
    const range = { limit: PAGE, ...(before && { before }) };
    const asked = this.#api.history(range).catch((problem) => ({ problem }));
    const { entries, more, problem } = await asked;
    if (load !== this.#loads) return;
    if (problem) return void fill(byId("history-note"), problem.message);

    const items = entries.map((entry) => this.#item(entry)).reverse();
    this.#oldest = entries[0]?.number;
    this.#earlier.hidden = !more;
    if (!before) fill(this.#list);
    this.#list.append(...items);
    if (before) items[0]?.firstChild.focus();
    const note = this.#list.firstChild ? "Showing an answer again is free." : "No paid query yet.";
    fill(byId("history-note"), note);
  }

  #item(entry) {
    const facts = [
      `#${entry.number}`,
      costText(entry.cost),
      WHEN.format(new Date(entry.at)),
      entry.parameters.length && "with parameters",
      !entry.answered && "no answer: opens in the editor",
    ];
    const content = [
      html("code", {}, shortened(oneLine(entry.sql), 200)),
      html("small", {}, facts.filter(Boolean).join(" · ")),
      entry.incident && html("small", { class: "incident" }, INCIDENT),
    ];
    return html("li", {}, button(content, () => this.#open(entry)));
  }
}
