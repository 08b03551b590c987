import { LiveQuery } from "./query.js";
import { Rows, sender } from "./rows.js";
import type * as s from "./search-types.js";
import { parallelScan, search } from "./search.js";
import { type Session, all, extra, nothing } from "./session.js";
import { type TransactionBody, type TransactionOptions, transact } from "./transaction.js";
import {
  type ImportSource,
  type Imported,
  type RowExportOptions,
  type RowImportOptions,
  exportFrom,
  importInto,
} from "./transfer.js";
import { Tunnel } from "./tunnel.js";
import type * as t from "./types.js";

/** A handle, which costs nothing to make. Whether the table exists shows on the first call. */
export class Table<R = t.Row, K = never, A = never> extends Rows<R, K, A> {
  readonly name: string;
  readonly #session: Session;

  constructor(session: Session, name: string) {
    super(sender(session, name));
    this.#session = session;
    this.name = name;
  }

  override get<const S extends t.Select<R> = undefined>(
    key: t.Key<R, K>,
    options?: t.GetOptions<R, S>,
  ): Promise<t.Selected<R, K, S> | undefined> {
    const found = options === undefined ? this.#session.getNow(this.name, key) : undefined;
    return found ? Promise.resolve(found[0] as t.Selected<R, K, S> | undefined) : super.get(key, options);
  }

  override query<const S extends t.Select<R> = undefined>(
    options?: t.QueryOptions<R, S>,
  ): LiveQuery<t.Selected<R, K, S>> {
    return new LiveQuery(this.#session, this.name, this.send, options);
  }

  /** Sees every write that has resolved. It needs `tabletide/full`, or `connect()`. */
  search<const G extends s.Aggregations, const S extends t.Select<R> = undefined>(
    options?: s.SearchOptions<R, G, S>,
  ): Promise<s.SearchResult<R, G, K, S>> {
    return search(this.send, options);
  }

  /** Every hit of one snapshot, in `parts` that can be read at the same time. They have no order. */
  parallelScan<const S extends t.Select<R> = undefined>(
    options: s.ScanOptions<R, S> & { parts: number },
  ): Promise<AsyncIterable<t.Selected<R, K, S>>[]> {
    return parallelScan(this.send, options);
  }

  /** Deletes the rows that pass `where`, and gives their number. `{}` passes all. */
  deleteRange(range: { where: t.Where<R> }): Promise<number> {
    return this.send("deleteRange", (packer) => packer.options(range), extra<number>);
  }

  /**
   * Commits the callback's writes together if nothing that it read has changed, and otherwise runs
   * it again. So it may run more than once.
   */
  transaction<T>(
    partition: t.Partition<R, K>,
    body: TransactionBody<R, T, K, A>,
    options?: TransactionOptions,
  ): Promise<T> {
    return transact(this.#session, this.name, partition, body, options);
  }

  /** The rows as text, a page at a time. It needs `tabletide/full`. */
  export(options: RowExportOptions<R>): ReadableStream<Uint8Array> {
    return exportFrom(this.#session, this.name, options);
  }

  /** Puts the rows of a CSV, JSON or JSON Lines file, or none if any is bad. It needs `tabletide/full`. */
  import(source: ImportSource, options?: RowImportOptions<R>): Promise<Imported> {
    return importInto(this.#session, this.name, source, options);
  }

  /** Partition keys that cut the table into at most `parts` pieces of about equal size. */
  splitPoints(parts: number): Promise<t.Partition<R, K>[]> {
    return this.send("splitPoints", (packer) => packer.value(parts), all);
  }

  /** Creates the tunnel, unless it exists with the same options. */
  async createTunnel(name: string, options?: t.TunnelOptions): Promise<Tunnel<R, K>> {
    await this.send("createTunnel", (packer) => packer.value(name).options(options), nothing);
    return this.tunnel(name);
  }

  tunnel(name: string): Tunnel<R, K> {
    return new Tunnel(this.#session, this.send, name);
  }

  dropTunnel(name: string): Promise<void> {
    return this.send("dropTunnel", (packer) => packer.value(name), nothing);
  }
}

/** The type of the table that a declaration makes. */
export type TableOf<T extends t.TableSpec> = Table<t.RowOf<T>, t.KeyColumnOf<T>, t.AutomaticOf<T>>;
