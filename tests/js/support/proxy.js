// An HTTP proxy on loopback that logs requests, and fails them as a bad network would.

import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { buffer } from "node:stream/consumers";

/**
 * @typedef {{ route: string, method: string, bytes: number, at: number, fault?: Fault }} Logged
 * @typedef {"cut" | "lose" | "repeat" | "hold" | { status: number, retryAfter?: string, body?: string }} Fault
 *   `cut` never reaches the server, `lose` does and loses the reply, and `hold` waits for `release`.
 */

export class FaultyProxy {
  /** The account's, by way of the proxy. */
  url = "";
  /** @type {Logged[]} */
  log = [];
  /** The requests that are held or under way. @type {Set<Logged>} */
  open = new Set();
  /** Chooses each request's fault, if any. @type {(request: Logged) => Fault | undefined | false} */
  rule = () => undefined;
  #held = [];
  #target;
  #server = createServer((request, response) =>
    this.#handle(request, response).catch(() => response.destroy()),
  );

  /** @param {string} target The account's URL. */
  constructor(target) {
    this.#target = new URL(target);
  }

  async start() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${this.#server.address().port}${this.#target.pathname}`;
    return this;
  }

  close() {
    this.#server.close().closeAllConnections();
  }

  /** The logged requests for `call`, `sync` or `wait`, without preflights. */
  requests(route) {
    return this.log.filter((each) => each.route === route && each.method === "POST");
  }

  get held() {
    return this.#held.length;
  }

  /** Gives the next `count` requests for `route` this fault, after letting `skip` through. */
  fail(route, fault, { count = Infinity, skip = 0 } = {}) {
    this.rule = (it) => it.route === route && it.method === "POST" && skip-- <= 0 && count-- > 0 && fault;
  }

  offline() {
    this.rule = () => "cut";
    this.#server.closeAllConnections();
  }

  /** Ends all faults, and lets the held requests go on. */
  heal() {
    this.rule = () => undefined;
    this.release();
  }

  release() {
    this.#held.splice(0).forEach((resume) => resume());
  }

  async #handle(request, response) {
    const [body, gone] = [await buffer(request), new AbortController()];
    const route = request.url.split("/").at(-1);
    const logged = { route, method: request.method, bytes: body.length, at: performance.now() };
    const fault = (logged.fault = this.rule(logged) || undefined);
    this.log.push(logged);
    this.open.add(logged);
    response.on("close", () => (this.open.delete(logged), gone.abort()));
    if (fault === "cut") return response.destroy();
    if (fault?.status) {
      return response
        .writeHead(fault.status, fault.retryAfter && { "retry-after": fault.retryAfter })
        .end(fault.body);
    }
    if (fault === "hold") await new Promise((resume) => this.#held.push(resume));
    const send = async () => {
      const { hostname, port } = this.#target;
      const { method, headers, url: path } = request;
      const answer = await new Promise((resolve, reject) => {
        forward({ hostname, port, method, headers, path, signal: gone.signal }, resolve)
          .on("error", reject)
          .end(body);
      });
      return [answer, await buffer(answer)];
    };
    const [answer, content] = (await Promise.all(fault === "repeat" ? [send(), send()] : [send()])).at(-1);
    if (fault === "lose") return response.destroy();
    response.writeHead(answer.statusCode, answer.headers).end(content);
  }
}
