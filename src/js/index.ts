// The entry points `tabletide` and `tabletide/full`, which differ only in their engine. The build makes
// `#host` either `browser.ts` or `node.ts`.

import { loader } from "#host";

import { Database, type DeleteOptions, deleteSaved } from "./local.js";
import { type ConnectOptions, RemoteDatabase } from "./remote.js";
import type { OpenOptions, Tables } from "./types.js";

export { defineTable } from "./database.js";
export { type ErrorCode, TabletideError } from "./errors.js";
export type { EncryptionKey, WasmSource } from "./instance.js";
export type { LiveQuery, Query } from "./query.js";
export { listDatabases } from "./local.js";
export type { CorsRule, Policy } from "./remote.js";
export type { RejectedWrite, Sync, SyncEvents, SyncOptions, SyncStatus, UnsentWrite } from "./sync.js";
export type * from "./search-types.js";
export type { Table, TableOf } from "./table.js";
export type { Transaction, TransactionOptions } from "./transaction.js";
export type {
  ColumnType,
  ExportOptions,
  ImportOptions,
  ImportSource,
  Imported,
  RowExportOptions,
  RowFormat,
  RowImportOptions,
  TransferProgress,
} from "./transfer.js";
export type { ReadOptions, Tunnel, TunnelBatch } from "./tunnel.js";
export type * from "./types.js";
export { Double, Guid, type KeyValue, PreciseDate, type Value } from "./values.js";
export type { ConnectOptions, Database, DeleteOptions, RemoteDatabase };

/** The browser takes as long to open its files as the engine does to load, so both start at once. */
async function wakeIndexedDb(): Promise<void> {
  await indexedDB.databases();
}

/** Opens the database, creating it and the declared tables if need be. */
export function open<T extends Tables = Tables>(
  name: string,
  options?: OpenOptions<T>,
): Promise<Database<T>> {
  if (options?.storage !== "memory") wakeIndexedDb().catch(() => undefined);
  return Database.open(loader, name, options);
}

/** Gives the same API on a server's tables. `url` is the account's. */
export function connect<T extends Tables = Tables>(
  url: string,
  options: ConnectOptions<T>,
): Promise<RemoteDatabase<T>> {
  return RemoteDatabase.connect(loader, url, options);
}

/**
 * Deletes a saved database, unless it has unsent or rejected writes. Open connections close, and their
 * calls fail with `Closed`.
 */
export function deleteDatabase(name: string, options?: DeleteOptions): Promise<void> {
  return deleteSaved(loader, name, options);
}
