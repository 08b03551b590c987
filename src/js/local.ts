// `open()`: a database on this device.

import { BaseDatabase } from "./database.js";
import { TabletideError, checkFunction, hasCode } from "./errors.js";
import type { EncryptionKey, WasmSource } from "./instance.js";
import type { Loader } from "./loader.js";
import { LONE_SURROGATE, Packer } from "./pack.js";
import { Session, checkClock, extra, nothing } from "./session.js";
import { type RejectedWrite, Sync, type SyncOptions, type UnsentWrite, rejectedWrites } from "./sync.js";
import type * as t from "./types.js";

export interface DeleteOptions {
  /** Deletes it even if it has writes that no server has accepted. */
  discardUnsent?: boolean;
  /** Called if a connection, such as a frozen tab's, keeps the deletion waiting. */
  onBlocked?: () => void;
  /** To look for such writes in an encrypted database. */
  encryptionKey?: EncryptionKey;
  wasm?: WasmSource;
}

/** Keeps a database apart from those that other libraries have made under the same name. */
const PREFIX = "tabletide:";

function storageName(name: string): string {
  if (typeof name !== "string" || name === "" || LONE_SURROGATE.test(name)) {
    throw new TabletideError({
      code: "InvalidArgument",
      message: "a database's name must be well-formed, non-empty text",
    });
  }
  return PREFIX + name;
}

/** An app may well wipe its own copy. */
function copyOf(key: EncryptionKey): EncryptionKey {
  return key instanceof Uint8Array ? new Uint8Array(key) : key;
}

/** Absent in Node, and on pages that are not served securely. */
function storageManager(): StorageManager | undefined {
  return (globalThis as { navigator?: Partial<Navigator> }).navigator?.storage;
}

/** It reads `options.encryptionKey` each time that it opens the engine. */
async function openSession(loader: Loader, name: string, options: t.OpenOptions): Promise<Session> {
  const [stored, { now, wasm, onCleared, storage }] = [storageName(name), { ...options }];
  if (onCleared !== undefined) checkFunction(onCleared, "onCleared");
  if (now !== undefined) checkClock(now);
  const packed = Packer.take()
    .options(
      typeof options === "object" ? { ...options, wasm: undefined, encryptionKey: undefined } : options,
    )
    .release()
    .slice();
  const session = new Session(loader, {
    wasm,
    onCleared,
    isInMemory: storage === "memory",
    open: (glue, call) => glue.Database.open(stored, packed, now, options?.encryptionKey, call),
  });
  await session.connect();
  return session;
}

export class Database<T extends t.Tables = t.Tables> extends BaseDatabase<T> {
  readonly #options: t.OpenOptions;

  private constructor(name: string, session: Session, options: t.OpenOptions) {
    super(name, session);
    this.#options = options;
  }

  /** @internal */
  static async open<T extends t.Tables>(
    loader: Loader,
    name: string,
    options: t.OpenOptions<T> = {},
  ): Promise<Database<T>> {
    const key = options?.encryptionKey;
    const own = key === undefined ? options : { ...options, encryptionKey: copyOf(key) };
    return new Database(name, await openSession(loader, name, own), own);
  }

  /** Keeps the synced tables in step with a server, until it is stopped or `sync` is called again. */
  sync(options: SyncOptions): Sync {
    return new Sync(this.session, options);
  }

  /** The first writes, 1,000 by default, that are waiting for the server: by table, oldest first. */
  unsent(options?: { limit?: number }): Promise<UnsentWrite[]> {
    return this.session.callSync((packer) => packer.value("unsent").options(options), extra<UnsentWrite[]>);
  }

  /** As `sync.rejected()`, whether or not sync is running. */
  rejected(): Promise<RejectedWrite[]> {
    return rejectedWrites(this.session);
  }

  /** From when this resolves, only the new key opens the database. Tabs that have it open carry on. */
  async changeEncryptionKey(key: EncryptionKey): Promise<void> {
    const own = copyOf(key);
    await this.session.call(
      (packer) => packer,
      nothing,
      (engine, _, call) => engine.changeKey?.(own, call),
    );
    this.#options.encryptionKey = own;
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

/** The names of this origin's saved databases. */
export async function listDatabases(): Promise<string[]> {
  const names = (await indexedDB.databases()).map(({ name = "" }) => name);
  return names.filter((name) => name.startsWith(PREFIX)).map((name) => name.slice(PREFIX.length));
}

export async function deleteSaved(loader: Loader, name: string, options: DeleteOptions = {}): Promise<void> {
  const stored = storageName(name);
  if (options.discardUnsent !== true) {
    try {
      const { wasm, encryptionKey } = options;
      const session = await openSession(loader, name, {
        ...(wasm && { wasm }),
        ...(encryptionKey && { encryptionKey }),
      });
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
