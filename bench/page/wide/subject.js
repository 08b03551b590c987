// A database under measurement, and what it should hold.

import { check, checkTable, generator, times } from "../data.js";
import { rowsOf, shapes, tablesOf } from "./shapes.js";

export const RANGE_ROWS = 100;

export class Subject {
  /** The columns that whole-table answers are checked against, by id. */
  scores;
  prices;
  #next = generator(1);
  #open;
  #access;

  /**
   * @param {(options: object) => Promise<object>} open
   * @param {{ shape: string, rows: number, access?: { url: string, token: string } }} setup
   */
  constructor(open, { shape, rows, access }) {
    [this.#open, this.#access, this.shape, this.rows] = [open, access, shapes[shape], rows];
    [this.scores, this.prices] = [new Uint8Array(rows), new Float64Array(rows)];
    this.rowOf = rowsOf(this.shape, rows);
    this.narrowRowOf = rowsOf({ partitionRows: this.shape.partitionRows, rowBytes: 0 }, rows);
  }

  /** @returns {Promise<void>} */
  async open() {
    this.db = await this.#open({ tables: tablesOf(this.shape), ...this.shape.options });
    this.table = this.db.table("rows");
    if (this.#access) this.sync = this.db.sync(this.#access);
  }

  /** @param {number} id @returns {{ p: string, r: string }} */
  keyOf = (id) => {
    const { p, r } = this.narrowRowOf(id);
    return { p, r };
  };

  /** @returns {number} A random id. */
  pick = () => this.#next() % this.rows;

  /** @param {number} count @returns {number[]} Different ids, from all over the table. */
  pickMany = (count) => {
    const stride = Math.floor(this.rows / count);
    return times(count, (at) => at * stride + (this.#next() % stride));
  };

  /** @returns {{ ids: number[], where: object }} Neighbouring rows. */
  pickRange = () => {
    const first = RANGE_ROWS * Math.floor(this.pick() / RANGE_ROWS);
    const [from, to] = [first, first + RANGE_ROWS - 1].map(this.keyOf);
    const between = (column) => ({ [column]: { gte: from[column], lte: to[column] } });
    const where = from.p === to.p ? { p: from.p, ...between("r") } : between("p");
    return { ids: times(RANGE_ROWS, (at) => first + at), where };
  };

  /** @returns {{ ids: number[], tag: number }} The rows of one tag. */
  pickTag = () => {
    const id = this.pick() % (this.rows / 2);
    return { ids: [id, id + this.rows / 2], tag: this.narrowRowOf(id).tag };
  };

  /** @param {object[]} found @param {number[]} ids @param {object} [changes] @returns {void} */
  expect = (found, ids, changes) =>
    checkTable(
      found,
      ids.map((id) => ({ ...this.rowOf(id), ...changes })),
      "rows",
    );

  /**
   * Checks a write, and undoes it for the next operation.
   * @param {number[]} ids @param {object | null} changes `null` if they should be gone. @returns {Promise<void>}
   */
  written = async (ids, changes) => {
    const found = await this.table.getMany(ids.map(this.keyOf));
    if (changes) this.expect(found, ids, changes);
    else check(!found.some(Boolean), "deleted rows");
    await this.table.putMany(ids.map(this.rowOf));
  };
}
