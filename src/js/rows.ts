// The reads and writes that a table and a transaction have in common.

import type { Pick } from "./instance.js";
import type { Packer } from "./pack.js";
import { Query } from "./query.js";
import { type Session, type Write, all, first, nothing } from "./session.js";
import type * as t from "./types.js";

/** Makes a call on one table: `method`, and then the arguments that `write` packs. */
export type Send = <T>(method: string, write: Write, pick: Pick<T>) => Promise<T>;

export function sender(session: Session, table: string): Send {
  return (method, write, pick) => session.call((packer) => write(packer.value(method).value(table)), pick);
}

function columnPage<R>(
  [row]: (R | undefined)[],
  next: string | undefined,
): { row: R; next?: string } | undefined {
  return row && (next === undefined ? { row } : { row, next });
}

export class Rows<R, K = never, A = never> {
  protected readonly send: Send;

  constructor(send: Send) {
    this.send = send;
  }

  get<const S extends t.Select<R> = undefined>(
    key: t.Key<R, K>,
    options?: t.GetOptions<R, S>,
  ): Promise<t.Selected<R, K, S> | undefined> {
    return this.#one("get", key, options);
  }

  getWithMeta<const S extends t.Select<R> = undefined>(
    key: t.Key<R, K>,
    options?: t.GetOptions<R, S>,
  ): Promise<t.RowWithMeta<t.Selected<R, K, S>> | undefined> {
    return this.#one("getWithMeta", key, options);
  }

  /** One result for each key, in order, all from one snapshot. */
  getMany<const S extends t.Select<R> = undefined>(
    keys: readonly t.Key<R, K>[],
    options?: t.GetOptions<R, S>,
  ): Promise<(t.Selected<R, K, S> | undefined)[]> {
    return this.send("getMany", (packer) => packer.rows(keys).options(options), all);
  }

  /** A range of a row's columns, by name. */
  getColumns(key: t.Key<R, K>, options?: t.ColumnsOptions): Promise<t.ColumnPage<R, K> | undefined> {
    return this.send("getColumns", (packer) => packer.columns(key).options(options), columnPage<t.Key<R, K>>);
  }

  /** The versions of a column, newest first. */
  history<C extends t.Attribute<R, K>>(
    key: t.Key<R, K>,
    column: C,
    options?: { timeRange?: t.TimeRange; limit?: number },
  ): Promise<t.Version<t.ValueOf<R, C>>[]> {
    return this.send("history", (packer) => packer.columns(key).value(column).options(options), all);
  }

  query<const S extends t.Select<R> = undefined>(options?: t.QueryOptions<R, S>): Query<t.Selected<R, K, S>> {
    return new Query(this.send, options);
  }

  /** Replaces the row. */
  put(row: t.NewRow<R, A>, options?: t.WriteOptions<R>): Promise<t.Written<R, K>> {
    return this.#one("put", row, options);
  }

  /** Fails with `AlreadyExists` if there is a row with this key. */
  insert(row: t.NewRow<R, A>, options?: t.WriteOptions<R>): Promise<t.Written<R, K>> {
    return this.#one("insert", row, options);
  }

  /** Writes the given columns and keeps the others. Creates a missing row. */
  merge(row: t.PartialRow<R, K, A>, options?: t.WriteOptions<R>): Promise<t.Written<R, K>> {
    return this.#one("merge", row, options);
  }

  /** Creates a missing row, unless it only removes. */
  update(key: t.Key<R, K>, changes: t.Changes<R, K>, options?: t.WriteOptions<R>): Promise<t.Updated<R, K>> {
    return this.send("update", (packer) => packer.columns(key).options(changes).options(options), first);
  }

  delete(key: t.Key<R, K>, options?: t.Condition<R>): Promise<void> {
    return this.send("delete", (packer) => packer.columns(key).options(options), nothing);
  }

  /** Puts any number of rows, in any partitions: all of them or none. */
  putMany(
    rows: readonly t.NewRow<R, A>[],
    options: { version?: t.Time; results: true },
  ): Promise<t.Written<R, K>[]>;
  putMany(rows: readonly t.NewRow<R, A>[], options?: { version?: t.Time; results?: false }): Promise<void>;
  putMany(
    rows: readonly t.NewRow<R, A>[],
    options?: { version?: t.Time; results?: boolean },
  ): Promise<unknown> {
    return this.send<unknown>(
      "putMany",
      (packer) => packer.rows(rows).options(options),
      options?.results ? all : nothing,
    );
  }

  /** Operations on one partition, applied in order: all of them or none. */
  batch(operations: readonly t.Operation<R, K, A>[]): Promise<t.Updated<R, K>[]> {
    return this.send("batch", (packer) => packer.operations(operations), all);
  }

  #one<T>(method: string, row: unknown, options: unknown): Promise<T> {
    return this.send(method, (packer: Packer) => packer.columns(row).options(options), first<T>);
  }
}
