// Each aggregate's expected margin, and the analyst's guesses at what the policy leaves unknown.

import { byId, fill, html } from "./dom.js";
import { rough } from "./numbers.js";
import { printable } from "./text.js";

export class Forecast {
  #guesses = new Map([["n", 1000]]);
  #forecasts = [];
  #rows = [];
  #chosen = null; // the label of the one to plot
  #shape = null;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** List the forecasts. The fields are kept while they can be, and so is the focus. */
  list(forecasts, legend) {
    this.#forecasts = forecasts;
    const shape = JSON.stringify([forecasts.map((each) => [each.label, !each.size]), legend]);
    if (shape === this.#shape) return;
    this.#shape = shape;
    this.#rows = forecasts.map((each, i) => this.#row(each, i));
    fill(byId("margins"), this.#rows.map((row) => row.element));
    fill(byId("guesses"), Object.entries(legend).map((entry) => this.#guess(...entry)));
    byId("margins-part").hidden = !forecasts.length;
    byId("guesses-part").hidden = !Object.keys(legend).length;
  }

  /** Write the margins at this ε, and give the curve to plot, if there is one. */
  draw(sizeAt, epsilon) {
    const curves = this.#forecasts.map((each, i) => {
      const { factor, unit } = this.#supposed(each);
      return { label: printable(each.label), unit, at: (at) => factor * sizeAt(i, at) };
    });
    this.#forecasts.forEach(({ size, remark }, i) => {
      const { at, unit } = curves[i];
      const margin = size === null ? "depends on the data" : `± ${rough(at(epsilon))}${unit}`;
      fill(this.#rows[i].margin, margin).classList.toggle("quiet", size === null);
      fill(this.#rows[i].remark, printable(remark));
    });
    return curves[this.#plotted];
  }

  get #plotted() {
    const chosen = this.#forecasts.findIndex(({ label, size }) => size && label === this.#chosen);
    return chosen < 0 ? this.#forecasts.findIndex(({ size }) => size) : chosen;
  }

  /** What the guesses multiply a size by, and the letters that have no guess, as in " × T". */
  #supposed({ times, over }) {
    let [factor, unit] = [1, ""];
    for (const [names, sign, power] of [[times, "×", 1], [over, "/", -1]]) {
      for (const name of names) {
        const guess = this.#guesses.get(name[0]);
        if (guess) factor *= guess ** (name.endsWith("²") ? 2 * power : power);
        else unit += ` ${sign} ${name}`;
      }
    }
    return { factor, unit };
  }

  #row({ label, size }, i) {
    const state = { checked: i === this.#plotted, disabled: !size };
    const choice = html("input", { type: "radio", name: "plotted", ...state });
    choice.addEventListener("change", () => {
      this.#chosen = label;
      this.#onChange();
    });
    const [margin, remark] = [html("b", {}), html("small", {})];
    const name = html("code", {}, printable(label));
    return { element: html("label", {}, choice, name, margin, remark), margin, remark };
  }

  #guess(letter, meaning) {
    const value = this.#guesses.get(letter);
    const field = html("input", { type: "number", step: "any", min: 0, name: letter, value });
    field.addEventListener("input", () => {
      const guess = field.valueAsNumber;
      this.#guesses.set(letter, guess >= 1e-30 && guess <= 1e30 ? guess : null);
      this.#onChange();
    });
    return html("label", {}, html("var", {}, letter), field, html("small", {}, meaning));
  }
}
