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
import type { KeyValue } from "./values.js";

/** A handle, which costs nothing to make. Whether the table exists shows on the first call. */
export class Table<R = t.Row> extends Rows<R> {
  readonly name: string;
  readonly #session: Session;

  constructor(session: Session, name: string) {
    super(sender(session, name));
    this.#session = session;
    this.name = name;
  }

  override get(key: t.Key<R>, options?: t.GetOptions<R>): Promise<R | undefined> {
    const found = options === undefined ? this.#session.getNow(this.name, key) : undefined;
    return found ? Promise.resolve(found[0] as R | undefined) : super.get(key, options);
  }

  override query(options?: t.QueryOptions<R>): LiveQuery<R> {
    return new LiveQuery(this.#session, this.name, this.send, options);
  }

  /** Sees every write that has resolved. It needs `tabletide/full`, or `connect()`. */
  search<const A extends s.Aggregations>(options?: s.SearchOptions<R, A>): Promise<s.SearchResult<R, A>> {
    return search(this.send, options);
  }

  /** Every hit of one snapshot, in `parts` that can be read at the same time. They have no order. */
  parallelScan(options: s.ScanOptions<R> & { parts: number }): Promise<AsyncIterable<R>[]> {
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
  transaction<T>(partition: KeyValue, body: TransactionBody<R, T>, options?: TransactionOptions): Promise<T> {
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
  splitPoints(parts: number): Promise<KeyValue[]> {
    return this.send("splitPoints", (packer) => packer.value(parts), all<KeyValue>);
  }

  /** Creates the tunnel, unless it exists with the same options. */
  async createTunnel(name: string, options?: t.TunnelOptions): Promise<Tunnel<R>> {
    await this.send("createTunnel", (packer) => packer.value(name).options(options), nothing);
    return this.tunnel(name);
  }

  tunnel(name: string): Tunnel<R> {
    return new Tunnel(this.#session, this.send, name);
  }

  dropTunnel(name: string): Promise<void> {
    return this.send("dropTunnel", (packer) => packer.value(name), nothing);
  }
}
