// The server's API, for one token.

import { readAnswer } from "./values.js";

const TRIES = 3;
const LOST = "The server cannot be reached.";
const NEVER = new Promise(() => {});

/** An error as the server tells it, or of the type "lost" if no reply of the server's came. */
export class Problem extends Error {
  constructor(told) {
    super(told.message);
    Object.assign(this, told);
  }
}

export class Api {
  #token;
  #onUnknownToken;
  #closed = false;

  constructor(token, onUnknownToken) {
    this.#token = token;
    this.#onUnknownToken = onUnknownToken;
  }

  schema = () => this.#send("schema").then(JSON.parse);
  budget = () => this.#send("budget").then(JSON.parse);
  history = (range) => this.#send(`history?${new URLSearchParams(range)}`).then(JSON.parse);
  preview = (body) => this.#send("preview", body).then(JSON.parse);
  answer = (number) => this.#send(`history/${number}`).then(readAnswer);
  explain = (body) => this.#send("explain", body).then(readAnswer);
  query = (body, key) => this.#send("query", body, { "Idempotency-Key": key }).then(readAnswer);

  /** No request settles after this, so nothing of one analyst's can be drawn for the next. */
  close() {
    this.#closed = true;
  }

  /** Any request may be sent again: it is free, or it has a key. */
  async #send(path, body, headers = {}) {
    for (let tries = 1; !this.#closed; tries++) {
      const { text, error, seconds } = await this.#sendOnce(path, body, headers);
      if (this.#closed) break;
      if (!error) return text;
      if (error.type === "token") {
        this.#onUnknownToken(error.message);
        break;
      }
      if (tries === TRIES || !["busy", "lost"].includes(error.type)) throw new Problem(error);
      await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
    }
    return NEVER;
  }

  async #sendOnce(path, body, headers) {
    try {
      const reply = await fetch(`v1/${path}`, {
        method: body ? "POST" : "GET",
        body: body && JSON.stringify(body),
        headers: {
          Authorization: `Bearer ${this.#token}`,
          "Content-Type": "application/json",
          ...headers,
        },
      });
      const text = await reply.text();
      if (reply.ok) return { text };
      const { error } = JSON.parse(text);
      if (error.message) return { error, seconds: Number(reply.headers.get("Retry-After")) || 1 };
    } catch {
      // The connection broke, or a proxy answered in the server's place.
    }
    return { error: { type: "lost", message: LOST }, seconds: 0.3 };
  }
}
