// One page's way to the server: a `fetch` that is as patient as the manual asks, and that can hang up.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { sleep } from "../support/harness.mjs";

const PAUSE_MS = 100;

export class Line {
  /** If set, the next stream is dropped after this many frames. */
  hangUpAfter;
  refusals = 0;
  cuts = 0;
  hangUps = 0;
  #frames = [];
  #stop = new AbortController();
  #closing;

  constructor(url) {
    this.url = url;
  }

  /** Makes every request, open or to come, fail. */
  close = (reason) => this.#stop.abort(reason);

  /** Fails with the reason once the line is closed. */
  untilClosed() {
    const { signal } = this.#stop;
    return (this.#closing ??= new Promise((_, fail) => signal.addEventListener("abort", () => fail(signal.reason))));
  }

  /** One try. Gives nothing if the server was not reached, or said to try again. A broken stream simply ends. */
  async tryOnce(url, init) {
    const { signal } = this.#stop;
    const hangUp = new AbortController();
    try {
      const response = await fetch(url, { ...init, signal: AbortSignal.any([signal, hangUp.signal]) });
      const type = response.headers.get("content-type");
      if (type?.includes("event-stream")) {
        return new Response(ReadableStream.from(this.#framesOf(response, hangUp)), response);
      }
      const bytes = await response.arrayBuffer();
      // A 502 in JSON is a turn that failed, and not nginx's.
      const isAway = response.status === 503 || (response.status === 502 && !type?.includes("json"));
      if (!isAway) return new Response(bytes.byteLength ? bytes : null, response);
      this.refusals++;
    } catch (error) {
      if (signal.aborted || !(error instanceof TypeError)) throw error;
    }
    await sleep(PAUSE_MS);
  }

  /** Repeats a request until it is answered, and a POST under one key. */
  fetch = async (url, init = {}) => {
    const headers = new Headers(init.headers);
    if (init.method === "POST" && !headers.has("idempotency-key")) headers.set("idempotency-key", randomUUID());
    for (;;) {
      const response = await this.tryOnce(url, { ...init, headers });
      if (response) return response;
    }
  };

  /** A GET, or with a body a POST, that must succeed. */
  async ask(path, body, headers) {
    const post = body && { method: "POST", body: JSON.stringify(body) };
    const response = await this.fetch(this.url + path, {
      ...post,
      headers: { ...(body && { "content-type": "application/json" }), ...headers },
    });
    if (!response.ok) assert.fail(`${path} answered ${response.status} ${await response.text()}`);
    return response;
  }

  json = async (path, body) => (await this.ask(path, body)).json();

  /** Whether the latest stream had such a frame. */
  saw = (pattern) => this.#frames.some((frame) => pattern.test(frame));

  /** Does `start`, and then `rejoin` until the turn `hasEnded`. */
  async follow(hasEnded, start, rejoin) {
    this.#frames = [];
    for (await start(); !hasEnded(); await rejoin()) {
      this.#stop.signal.throwIfAborted();
      this.cuts++;
      await sleep(PAUSE_MS);
    }
  }

  async *#framesOf(response, hangUp) {
    const [frames, limit] = [(this.#frames = []), this.hangUpAfter];
    this.hangUpAfter = undefined;
    let rest = "";
    try {
      for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
        const whole = (rest + text).split("\n\n");
        rest = whole.pop();
        for (const frame of whole) {
          frames.push(frame);
          yield Buffer.from(`${frame}\n\n`);
          if (frames.length === limit) return void this.hangUps++;
        }
      }
    } catch (error) {
      if (this.#stop.signal.aborted || !(error instanceof TypeError)) throw error;
    } finally {
      hangUp.abort();
    }
  }
}
