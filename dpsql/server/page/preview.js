// What the server foresees for the query, asked for free once typing or sliding pauses.

const PAUSE_MS = 250;
const POINTS = 9;

export class Preview {
  /** The latest reply: { asked, cost, forecasts, legend }, or { asked, problem }. */
  latest = null;
  #curve = { key: null, points: [] }; // [ε, forecasts] over the slider's range
  #api;
  #onChange;
  #timer;
  #wanted = null;
  #isAsking = false;

  constructor(api, onChange) {
    this.#api = api;
    this.#onChange = onChange;
  }

  /** Ask about { sql, epsilon, delta, range } soon, or with null about nothing. */
  want(asked) {
    clearTimeout(this.#timer);
    this.#wanted = asked;
    if (asked) this.#timer = setTimeout(() => this.#ask(), this.latest ? PAUSE_MS : 0);
  }

  /** The size of the i-th forecast at any ε, along straight lines on log-log axes. */
  sizeAt(i, epsilon) {
    const { asked, forecasts } = this.latest;
    const known = new Map([...this.#curve.points, [asked.epsilon, forecasts]]);
    const points = Array.from(known, ([at, found]) => [at, found[i]?.size])
      .filter(([, size]) => size > 0)
      .sort((a, b) => a[0] - b[0]);
    if (!points.length) return forecasts[i].size;
    const above = points.findIndex(([at]) => at >= epsilon);
    const [x, y] = points.at(above);
    if (above <= 0) return (y * x) / epsilon; // beyond what is known, a margin falls as 1 / ε
    const [x0, y0] = points[above - 1];
    return y * (y0 / y) ** (Math.log(x / epsilon) / Math.log(x / x0));
  }

  /** One request at a time, so that previews never fill the places that Run needs. */
  async #ask() {
    if (this.#isAsking) return;
    const asked = this.#wanted;
    this.#isAsking = true;
    const found = await this.#find(asked).catch((problem) => ({ problem }));
    this.#isAsking = false;
    if (asked !== this.#wanted) return this.want(this.#wanted);
    const { curve = this.#curve, ...latest } = found;
    this.#curve = curve;
    this.latest = { asked, ...latest };
    this.#onChange();
  }

  /** The chosen ε is asked by itself, so that a refusal at another is not taken for its own. */
  async #find(asked) {
    const { sql, epsilon, delta, range } = asked;
    const { previews, legend } = await this.#api.preview({ sql, delta, epsilons: [epsilon] });
    const found = { ...previews[0], legend };
    const key = JSON.stringify([sql, delta, range]);
    if (key === this.#curve.key || asked !== this.#wanted) return found;
    if (!found.forecasts.some(({ size }) => size)) return { ...found, curve: { key, points: [] } };

    const epsilons = spread(...range);
    const points = await this.#api.preview({ sql, delta, epsilons }).then(
      (reply) => reply.previews.map(({ forecasts }, i) => [epsilons[i], forecasts]),
      () => [],
    );
    return { ...found, curve: { key, points } };
  }
}

export function spread(low, high, count = POINTS) {
  const at = (_, i) => Number((low * (high / low) ** (i / (count - 1))).toPrecision(6));
  return Array.from({ length: count }, at);
}
