// An idempotency key for each different request, so that asking again never pays again.

export class Receipts {
  #known = new Map();

  /** The request's { key, isPaid }, which is made at its first use. */
  of(request) {
    if (!this.#known.has(name(request))) {
      this.#known.set(name(request), { key: randomKey(), isPaid: false });
    }
    return this.#known.get(name(request));
  }

  isPaid(request) {
    return this.#known.get(name(request))?.isPaid ?? false;
  }

  /** After this the same request is a new one, with new noise and a new charge. */
  forget(request) {
    this.#known.delete(name(request));
  }
}

const name = ({ sql, epsilon, delta }) => JSON.stringify([sql, epsilon, delta]);

/** Not randomUUID, which a page on plain HTTP lacks. */
function randomKey() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
