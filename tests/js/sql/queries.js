// Random statements that mean the same in SQLite, on tables with a key (p, id) and columns a, b, x and s.

import { random, times } from "../behaviour/support.js";

const WORDS = ["", "a", "ab", "Ab", "b", "ba c"];

export class Generator {
  #aliases = 0;

  constructor(seed) {
    this.below = random(Math.imul(seed + 1, 2_654_435_761));
  }

  pick = (items) => items[this.below(items.length)];
  /** Calls one of the functions. */
  one = (...makers) => this.pick(makers)();
  maybe = (make) => (this.below(2) ? make() : "");

  /** Columns are at times null, and at times missing. Quarters add up exactly. */
  row(id) {
    const cells = { a: this.below(6), b: this.below(40) - 5, x: this.below(20) / 4, s: this.pick(WORDS) };
    const kept = Object.entries(cells).filter(() => this.below(7) > 0);
    return {
      p: "pqr"[id % 3],
      id,
      ...Object.fromEntries(kept.map(([k, v]) => [k, this.below(9) ? v : null])),
    };
  }

  number(from, depth) {
    const column = () => `${this.pick(from)}.${this.pick(["a", "a", "b", "x", "id", "never"])}`;
    if (depth <= 0)
      return this.one(column, column, column, () => this.pick([0, 1, 2, 3, 2.5, "(-1)", "NULL"]));
    const [n, c] = [() => this.number(from, depth - 1), () => this.condition(from, depth - 1)];
    return this.one(
      column,
      column,
      () => `(${n()} ${this.pick(["+", "-", "*"])} ${n()})`,
      () => `(${n()} / 2.0)`,
      () => `(CAST(${n()} AS INTEGER) % ${this.below(4)})`,
      () => `${this.pick(["abs", "round", "sign", "- "])}(${n()})`,
      () => `${this.pick(["coalesce", "nullif"])}(${n()}, ${n()})`,
      () => `length(${this.text(from, depth - 1)})`,
      () => `instr(${this.text(from, depth - 1)}, 'b')`,
      () => `CASE WHEN ${c()} THEN ${n()} ${this.maybe(() => `ELSE ${n()}`)} END`,
      () => `CASE ${n()} WHEN 1 THEN ${n()} WHEN ${n()} THEN 7 END`,
      () => this.subquery(from, depth, (own) => `${this.pick(["max", "count", "sum"])}(${own}.b)`),
    );
  }

  text(from, depth) {
    const column = () => `${this.pick(from)}.${this.pick(["s", "s", "p"])}`;
    if (depth <= 0) return this.one(column, column, () => `'${this.pick(WORDS)}'`);
    const t = () => this.text(from, depth - 1);
    return this.one(
      column,
      () => `(${t()} || ${t()})`,
      () => `${this.pick(["upper", "lower", "trim"])}(${t()})`,
      () => `substr(${t()}, ${this.below(7) - 3}${this.maybe(() => `, ${this.below(6) - 2}`)})`,
      () => `replace(${t()}, 'a', ${t()})`,
    );
  }

  condition(from, depth) {
    const [n, t] = [() => this.number(from, depth - 1), () => this.text(from, depth - 1)];
    const [sign, not] = [this.pick(["=", "=", "<>", "<", "<=", ">", ">="]), this.maybe(() => "NOT")];
    const simple = [
      () => `${n()} ${sign} ${n()}`,
      () => `${t()} ${sign} ${t()}`,
      () => `${this.pick(from)}.${this.pick(["a", "b", "id"])} ${sign} ${this.below(6)}`,
      () => `${this.pick(from)}.p ${sign} '${this.pick("pqr")}'`,
      () => `${n()} IS ${not} NULL`,
      () => `${n()} ${not} BETWEEN ${n()} AND ${n()}`,
      () => `${n()} ${not} IN (${times(1 + this.below(3), () => this.number(from, 0))})`,
      () => `${t()} ${not} LIKE '${this.pick(["a%", "%b", "_", "%a_%"])}'`,
    ];
    if (depth <= 0) return this.one(...simple);
    const c = () => this.condition(from, depth - 1);
    return this.one(
      () => this.one(...simple),
      () => this.one(...simple),
      () => `(${c()} AND ${c()})`,
      () => `(${c()} AND ${c()})`,
      () => `(${c()} OR ${c()})`,
      () => `NOT (${c()})`,
      () => `${not} EXISTS ${this.subquery(from, depth, () => "1")}`,
      () => `${n()} ${not} IN ${this.subquery(from, depth, (own) => `${own}.a`)}`,
    );
  }

  subquery(from, depth, item) {
    const own = `q${this.#aliases++}`;
    const filter = this.condition([own, own, ...from], depth - 1);
    return `(SELECT ${item(own)} FROM small ${own} WHERE ${filter})`;
  }

  source(alias) {
    const table = this.pick(["small", "keyed"]);
    const inner = () => `SELECT * FROM ${table} i WHERE ${this.condition(["i"], 1)}`;
    const top = () => `${inner()} ORDER BY a DESC, id LIMIT ${this.below(20)}`;
    const hinted = () => `keyed ${alias} USE INDEX (${this.pick(["", "byA", "byS"])})`;
    const plain = () => `${table} ${alias}`;
    return this.one(plain, plain, plain, hinted, () => `(${this.one(inner, top)}) ${alias}`);
  }

  /** Gives the clauses, and the aliases. The table `large` joins only by equality. */
  from(isLarge) {
    const aliases = ["t"];
    let text = isLarge ? "large t" : this.source("t");
    for (const alias of ["u", "v"].slice(0, isLarge ? 1 + this.below(2) : this.below(3))) {
      const key = () => this.pick(isLarge ? ["id", "b"] : ["id", "a", "b", "x"]);
      const equality = `${this.pick(aliases)}.${key()} = ${alias}.${isLarge ? "id" : key()}`;
      aliases.push(alias);
      const other = () => this.condition(aliases, isLarge ? 0 : 1);
      const on = isLarge || this.below(4) ? equality + this.maybe(() => ` AND ${other()}`) : other();
      const source = isLarge && this.below(3) === 0 ? `large ${alias}` : this.source(alias);
      text += ` ${this.pick(["", "LEFT", "RIGHT", isLarge ? "INNER" : "CROSS"])} JOIN ${source} ON ${on}`;
    }
    return [`FROM ${text} ${this.maybe(() => `WHERE ${this.condition(aliases, isLarge ? 0 : 2)}`)}`, aliases];
  }

  /** It has three columns: a number, a text, and a number or a truth. */
  member(isLarge) {
    const [clauses, from] = this.from(isLarge);
    const depth = () => (isLarge ? 0 : this.below(3));
    const [n, t] = [() => this.number(from, depth()), () => this.text(from, depth())];
    const [distinct, own] = [() => this.maybe(() => "DISTINCT"), (column) => `${this.pick(from)}.${column}`];
    const fold = () =>
      `${this.pick(["count", "sum", "avg", "min", "max"])}(${distinct()} ${own("x")} + ${n()})`;
    const having = () => this.maybe(() => `HAVING ${fold()} > 2`);
    const grouped = [
      () => `SELECT ${own("a")} c1, ${own("s")} || '' c2, ${fold()} c3 ${clauses} GROUP BY 1, 2 ${having()}`,
      () => `SELECT count(*) c1, max(${t()}) c2, ${fold()} c3 ${clauses}`,
    ];
    if (isLarge) return this.one(...grouped);
    return this.one(
      () => this.one(...grouped),
      () =>
        `SELECT ${distinct()} ${own("a")} c1, ${own("s")} c2, ${own(this.pick(["id", "b"]))} c3 ${clauses}`,
      () => `SELECT ${distinct()} ${n()} c1, ${t()} c2, (${this.condition(from, 1)}) + 0 c3 ${clauses}`,
    );
  }

  select(isLarge) {
    let text = this.member(isLarge);
    while (!isLarge && this.below(5) === 0) text += ` UNION ${this.maybe(() => "ALL")} ${this.member()}`;
    if (this.below(3) === 0) return { text, isOrdered: false };
    const first = this.below(3);
    const order = times(3, (at) => `c${1 + ((first + at) % 3)} ${this.maybe(() => "DESC")}`);
    const limit = this.maybe(() => `LIMIT ${this.below(12)} ${this.maybe(() => `OFFSET ${this.below(5)}`)}`);
    return { text: `${text} ORDER BY ${order} ${limit}`, isOrdered: true };
  }

  /** Its subqueries read `small`, so SQLite does not see the statement's own writes either. */
  change() {
    const from = ["keyed"];
    const where = `WHERE ${this.condition(from, 2)}`;
    const copy = `SELECT p, id + ${this.below(60)}, b % 6, a, s FROM small keyed ${where}`;
    return this.one(
      () => `UPDATE keyed SET a = ${this.number(from, 1)}, s = ${this.text(from, 1)} ${where}`,
      () => `UPDATE keyed SET b = b + ${this.below(3)} ${where}`,
      () => `DELETE FROM keyed ${where} AND id % 3 = ${this.below(3)}`,
      () => `${this.pick(["INSERT", "REPLACE"])} INTO keyed (p, id, a, b, s) ${copy}`,
    );
  }
}
