import { type ErrorDetails, TabletideError, checkFunction } from "./errors.js";
import { sender } from "./rows.js";
import type { IndexProgress, SearchIndexSpec } from "./search-types.js";
import { reportProgress } from "./search.js";
import { type Session, extra, nothing } from "./session.js";
import { runSql, watchSql } from "./sql.js";
import { Table, type TableOf } from "./table.js";
import {
  type ExportOptions,
  type ImportOptions,
  type ImportSource,
  type Imported,
  exportFrom,
  importInto,
} from "./transfer.js";
import type * as t from "./types.js";
import type { Value } from "./values.js";

/** `model/reply.rs`'s `TableInfo`. */
interface TableInfo {
  name: string;
  key: { name: string; type: t.KeyType }[];
  settings: {
    maxVersions: number;
    ttlSeconds?: number;
    maxVersionOffsetSeconds?: number;
    allowUpdates: boolean;
  };
  synced: boolean;
  indexes: { spec: { name: string; key: string[]; include?: string[] }; local: boolean; ready: boolean }[];
  searchIndexes: Record<string, SearchIndexSpec>;
  tunnels: ({ name: string } & Required<t.TunnelOptions>)[];
}

function description(
  _: unknown[],
  { name, key, settings, synced, indexes, searchIndexes, tunnels }: TableInfo,
): t.TableDescription {
  return {
    name,
    key: Object.fromEntries(key.map((column) => [column.name, column.type])),
    ...settings,
    synced,
    ttlSeconds: settings.ttlSeconds ?? null,
    maxVersionOffsetSeconds: settings.maxVersionOffsetSeconds ?? null,
    indexes: Object.fromEntries(
      indexes.map(({ spec: { name, key, include }, ...state }) => [
        name,
        { key, ...(include && { include }), ...state },
      ]),
    ),
    searchIndexes,
    tunnels: Object.fromEntries(tunnels.map(({ name, ...options }) => [name, options])),
  };
}

function operationResults(written: t.Updated[], errors: (ErrorDetails | undefined)[]): t.OperationResult[] {
  let next = 0;
  return errors.map((error) =>
    error ? { ok: false, error: new TabletideError(error) } : { ok: true, ...written[next++] },
  );
}

/** What a local database and a server's have in common. */
export abstract class BaseDatabase<T extends t.Tables = t.Tables> {
  /** For a server's, its URL. */
  readonly name: string;
  /** @internal */
  protected readonly session: Session;

  protected constructor(name: string, session: Session) {
    this.name = name;
    this.session = session;
  }

  table<Name extends keyof T & string>(name: Name): TableOf<T[Name]>;
  table<R = t.Row, K extends t.Column<R> = never, A extends K = t.Automatic<R, K>>(
    name: string,
  ): Table<t.Stored<R, K>, K, A>;
  table(name: string): unknown {
    return new Table(this.session, name);
  }

  async createTable<S extends t.TableSpec>(name: string, spec: S): Promise<TableOf<S>> {
    await this.session.call((packer) => packer.value("createTable").value(name).options(spec), nothing);
    return new Table(this.session, name);
  }

  /** Changes settings, and adds or drops indexes. Resolves once new indexes have been filled. */
  async alterTable(
    name: string,
    change: t.TableChange,
    options?: { onProgress?: (progress: IndexProgress) => unknown },
  ): Promise<void> {
    const [send, onProgress] = [sender(this.session, name), options?.onProgress];
    if (onProgress !== undefined) checkFunction(onProgress, "onProgress");
    const altering = send("alterTable", (packer) => packer.options(change), nothing);
    await (onProgress
      ? reportProgress(send, Object.keys(change.searchIndexes ?? {}), altering, onProgress)
      : altering);
  }

  /** Refuses a table that has unsent or rejected writes, unless told to discard them. */
  dropTable(name: string, options?: { discardUnsent?: boolean }): Promise<void> {
    return this.session.call((packer) => packer.value("dropTable").value(name).options(options), nothing);
  }

  /** In order of creation. */
  listTables(): Promise<string[]> {
    return this.#ask("listTables");
  }

  describeTable(name: string): Promise<t.TableDescription> {
    return this.session.call((packer) => packer.value("describeTable").value(name), description);
  }

  /** Operations on any tables, each of which succeeds or fails by itself. */
  batch(operations: readonly t.TableOperation[]): Promise<t.OperationResult[]> {
    return this.session.call((packer) => packer.value("writeEach").operations(operations), operationResults);
  }

  /**
   * Runs one statement, and gives its rows; a change gives `[{ changes }]`. As a tag, it makes each
   * `${value}` a parameter. It needs `tabletide/full`, or `connect()`.
   */
  sql<R = t.Row>(text: string, parameters?: readonly Value[]): Promise<R[]>;
  sql<R = t.Row>(text: TemplateStringsArray, ...values: Value[]): Promise<R[]>;
  sql<R>(text: string | TemplateStringsArray, ...values: unknown[]): Promise<R[]> {
    return runSql(this.session, text, values);
  }

  /** Like a query's `watch`, for a `SELECT`. */
  watchSql<R = t.Row>(
    text: string,
    parameters: readonly Value[],
    onRows: (rows: R[]) => unknown,
    onError?: (error: unknown) => void,
  ): () => void {
    return watchSql(this.session, text, parameters, onRows, onError);
  }

  /** One snapshot of the tables, with their definitions, versions and unsent writes. It needs `tabletide/full`. */
  export(options?: ExportOptions): ReadableStream<Uint8Array> {
    return exportFrom(this.session, undefined, options);
  }

  /** Adds the tables of an export, all at once or not at all. It needs `tabletide/full`. */
  import(source: ImportSource, options?: ImportOptions): Promise<Imported> {
    return importInto(this.session, undefined, source, options);
  }

  /** Reads every table to measure it. Traffic figures are since `open`, or since the server's start. */
  async stats(): Promise<t.Stats> {
    const { storage, tables } = await this.#ask<{ storage: Omit<t.Stats, "tables">; tables: t.TableStats[] }>(
      "stats",
    );
    return { ...storage, tables };
  }

  /** What this connection's traffic says about the design of the tables. */
  advise(): Promise<t.Finding[]> {
    return this.#ask("advise");
  }

  /** Does now what otherwise happens in the background: backfills, sweeps and compaction. */
  compact(): Promise<void> {
    return this.#ask("compact");
  }

  /** Finishes the calls that have been made. Nothing is lost if a page ends without it. */
  close(): Promise<void> {
    return this.session.close();
  }

  #ask<A>(method: string): Promise<A> {
    return this.session.call((packer) => packer.value(method), extra<A>);
  }
}

/** With no type arguments, it keeps what the declaration says of the key, as `as const` would. */
export function defineTable<const S extends t.TableSpec>(spec: S): S;
/**
 * Gives a table's declaration the type of its rows. TypeScript infers no type argument once one is given,
 * so name the key columns as `K`, and an `"autoIncrement"` one as `A`, to have keys checked too.
 */
export function defineTable<R = t.Row, K extends t.Column<R> = never, A extends K = t.Automatic<R, K>>(
  spec: NoInfer<t.TableSpec<R, K, A>>,
): t.TableDefinition<R, K, A>;
export function defineTable(spec: unknown): unknown {
  return spec;
}
