// What the views are given: an open database, and the times of the console's calls to it.

/**
 * @typedef {import("tabletide").Database<{}>} LocalDatabase
 * @typedef {{ name: string, milliseconds: number }} Call
 * @typedef {object} Context
 * @property {Connection} connection
 * @property {import("tabletide").TableDescription} table The chosen one. Only a view that needs one is sure to get it.
 * @property {(options?: { table?: string }) => Promise<void>} refresh Lists the tables again, and draws the view anew.
 * @property {() => Promise<void>} relist Lists the tables again, and leaves the view as it is.
 */

const CALLS_KEPT = 200;

export class Connection {
  /** The latest, oldest first. @type {Call[]} */
  calls = [];
  /** Statements that have run, newest first. @type {string[]} */
  statements = [];

  /**
   * @param {LocalDatabase | import("tabletide").RemoteDatabase<{}>} db
   * @param {object} details
   * @param {string} details.kind In a few words.
   * @param {{ account: string, key: string }} [details.owner] It stays in this object, and goes with it.
   * @param {string} [details.onlyTable] That of a table's token, which may not list tables.
   */
  constructor(db, { kind, owner, onlyTable }) {
    this.db = db;
    this.local = "unsent" in db ? db : undefined;
    this.kind = kind;
    this.owner = owner;
    this.onlyTable = onlyTable;
  }

  /** @returns {Promise<string[]>} */
  async listTables() {
    return this.onlyTable ? [this.onlyTable] : this.timed("listTables", () => this.db.listTables());
  }

  /**
   * @template T
   * @param {string} name
   * @param {() => Promise<T>} call
   * @returns {Promise<T>}
   */
  async timed(name, call) {
    const start = performance.now();
    const result = await call();
    this.calls = [...this.calls.slice(1 - CALLS_KEPT), { name, milliseconds: performance.now() - start }];
    return result;
  }
}
