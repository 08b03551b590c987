// The least that stores rows in a Durable Object's SQLite: no tokens, versions, conditions or receipts.

import { DurableObject } from "cloudflare:workers";

const asList = (rows) => `[${rows.map(([row]) => row).join()}]`;

export class Rows extends DurableObject {
  #sql = this.ctx.storage.sql;

  constructor(...args) {
    super(...args);
    this.#sql.exec(
      "CREATE TABLE IF NOT EXISTS t (p TEXT, id INTEGER, row TEXT, PRIMARY KEY (p, id)) WITHOUT ROWID",
    );
  }

  /** @param {string} json @returns {string} */
  put(json) {
    this.#sql.exec("REPLACE INTO t SELECT value ->> 'p', value ->> 'id', value FROM json_each(?)", json);
    return "[]";
  }

  /** @param {string} json @returns {string} */
  get(json) {
    const text =
      "SELECT row FROM json_each(?) k CROSS JOIN t ON p = k.value ->> 'p' AND t.id = k.value ->> 'id'";
    return asList(this.#sql.exec(text, json).raw().toArray());
  }

  /** @param {string} json @returns {string} */
  range(json) {
    const text = "SELECT row FROM t WHERE p = ? AND id >= ? ORDER BY id LIMIT ?";
    return asList(
      this.#sql
        .exec(text, ...JSON.parse(json))
        .raw()
        .toArray(),
    );
  }
}

export default {
  /** @param {Request} request @param {object} env @returns {Promise<Response>} */
  async fetch(request, env) {
    const method = new URL(request.url).pathname.slice(1);
    return new Response(await env.ROWS.getByName("rows")[method](await request.text()));
  },
};
