// What remains of the analyst's budget, and how much of that a query would take.

import { byId, fill, html } from "./dom.js";
import { costText, general } from "./numbers.js";

const ZCDP =
  "Under zCDP, what is left is the largest ε that one query can still have. " +
  "It also pays for four queries at half of that ε.";
const SHARED = "Less is left than you have not spent: the total that all analysts share is low.";

export class Budget {
  #power;
  #amounts;

  constructor(amounts, accounting) {
    this.#power = accounting === "zcdp" ? 2 : 1; // under zCDP it is the squares that add up
    this.update(amounts);
  }

  get total() {
    return this.#amounts.total;
  }

  get remaining() {
    return this.#amounts.remaining;
  }

  /** Of what remains. Above 1 if it cannot be paid. */
  shareOf(epsilon) {
    return epsilon && (epsilon / this.remaining.epsilon) ** this.#power;
  }

  update(amounts) {
    const { total, spent, remaining } = (this.#amounts = amounts);
    const unspent = total.epsilon - spent.epsilon - 1e-9 * total.epsilon;
    const notes = [
      `Spent: ${costText(spent)}.`,
      total.delta > 0 && `δ left: ${general(remaining.delta, 4)} of ${general(total.delta, 4)}.`,
      this.#power === 2 ? ZCDP : remaining.epsilon < unspent && SHARED,
    ];
    fill(byId("remaining"), `ε ${general(remaining.epsilon, 6)}`);
    fill(byId("left-on-top"), `ε ${general(remaining.epsilon, 4)} left`);
    fill(byId("total"), `left of ${general(total.epsilon, 6)}`);
    fill(byId("budget-notes"), notes.map((note) => note && html("p", {}, note)));
  }

  /** Draw the meter, with the part that a query at this ε would take. */
  draw(epsilon) {
    const left = Math.min(1, this.remaining.epsilon / this.total.epsilon || 0) ** this.#power;
    const taken = left * Math.min(1, this.shareOf(epsilon));
    byId("meter-kept").style.width = `${100 * (left - taken)}%`;
    byId("meter-taken").style.width = `${100 * taken}%`;
  }
}
