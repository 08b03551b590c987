// `open()`: a database on this device.

import { BaseDatabase } from "./database.js";
import { TabletideError, checkFunction, hasCode } from "./errors.js";
import type { WasmSource } from "./instance.js";
import type { Loader } from "./loader.js";
import { LONE_SURROGATE, Packer } from "./pack.js";
import { Session, checkClock, nothing } from "./session.js";
import { Sync, type SyncOptions } from "./sync.js";
import type * as t from "./types.js";

export interface DeleteOptions {
  /** Deletes it even if it has writes that no server has accepted. */
  discardUnsent?: boolean;
  /** Called if a connection, such as a frozen tab's, keeps the deletion waiting. */
  onBlocked?: () => void;
  wasm?: WasmSource;
}

/** Keeps the database apart from those that other libraries have made under the same name. */
function storageName(name: string): string {
  if (typeof name !== "string" || name === "" || LONE_SURROGATE.test(name)) {
    throw new TabletideError({
      code: "InvalidArgument",
      message: "a database's name must be well-formed, non-empty text",
    });
  }
  return `tabletide:${name}`;
}

/** Absent in Node, and on pages that are not served securely. */
function storageManager(): StorageManager | undefined {
  return (globalThis as { navigator?: Partial<Navigator> }).navigator?.storage;
}

async function openSession(loader: Loader, name: string, options: t.OpenOptions): Promise<Session> {
  const [stored, { now, wasm, onCleared, storage }] = [storageName(name), { ...options }];
  if (onCleared !== undefined) checkFunction(onCleared, "onCleared");
  if (now !== undefined) checkClock(now);
  const packed = Packer.take()
    .options(wasm === undefined ? options : { ...options, wasm: undefined })
    .release()
    .slice();
  const session = new Session(loader, {
    wasm,
    onCleared,
    isInMemory: storage === "memory",
    open: (glue, call) => glue.Database.open(stored, packed, now, call),
  });
  await session.connect();
  return session;
}

export class Database<T extends t.Tables = t.Tables> extends BaseDatabase<T> {
  /** @internal */
  static async open<T extends t.Tables>(
    loader: Loader,
    name: string,
    options: t.OpenOptions<T> = {},
  ): Promise<Database<T>> {
    return new Database(name, await openSession(loader, name, options));
  }

  /** Keeps the synced tables in step with a server, until it is stopped or `sync` is called again. */
  sync(options: SyncOptions): Sync {
    return new Sync(this.session, options);
  }

  override async stats(): Promise<t.Stats> {
    const [stats, manager] = [await super.stats(), storageManager()];
    if (!manager) return stats;
    const [{ usage = 0, quota = 0 }, persisted] = await Promise.all([
      manager.estimate(),
      manager.persisted(),
    ]);
    return { ...stats, quota: { usedBytes: usage, limitBytes: quota, persisted } };
  }

  /** Asks the browser not to evict this site's storage, and gives whether it agreed. */
  async persist(): Promise<boolean> {
    return (await storageManager()?.persist?.()) ?? false;
  }
}

export async function deleteSaved(loader: Loader, name: string, options: DeleteOptions = {}): Promise<void> {
  const stored = storageName(name);
  if (options.discardUnsent !== true) {
    try {
      const session = await openSession(
        loader,
        name,
        options.wasm === undefined ? {} : { wasm: options.wasm },
      );
      await session
        .callSync((packer) => packer.value("checkAllSent"), nothing)
        .finally(() => session.close());
    } catch (error) {
      // What cannot be read cannot be sent either.
      if (!hasCode(error, "Corrupt")) throw error;
    }
  }
  await new Promise<void>((resolve, reject) => {
    const request = indexedDB.deleteDatabase(stored);
    request.onsuccess = (): void => resolve();
    request.onerror = (): void => reject(new Error(request.error?.message));
    request.onblocked = (): void => options.onBlocked?.();
  }).catch((cause: unknown) => {
    const message = `IndexedDB could not delete the database: ${String(cause)}`;
    throw new TabletideError({ code: "StorageUnavailable", message, cause });
  });
}
