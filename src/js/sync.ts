// `db.sync()`: passes the engine's status and news on to listeners.

import { type ErrorDetails, TabletideError, checkFunction, deliver, hasCode } from "./errors.js";
import type { Pick } from "./instance.js";
import { type TokenSource, tokenSource } from "./network.js";
import { type Session, type Write, extra, nothing } from "./session.js";
import type * as t from "./types.js";

export interface SyncOptions {
  /** The account's, such as `http://127.0.0.1:10002/devstoreaccount1`. */
  url: string;
  /** A function is called for each synced table, and again whenever the server refuses its token. */
  token: string | ((table: string) => string | Promise<string>);
}

export interface SyncStatus {
  state: "connecting" | "syncing" | "idle" | "offline" | "needsAuth" | "error" | "stopped";
  /** Writes that the server has yet to accept or reject. */
  pending: number;
  rejected: number;
  /** Why the state is `offline`, `needsAuth` or `error`, or why sync stopped by itself. */
  lastError?: TabletideError;
  /** While a snapshot is arriving. */
  progress?: { rows: number; total?: number };
  /** Settings that the server has otherwise. The server's are in force. */
  schemaDifferences: string[];
}

export interface UnsentWrite {
  table: string;
  id: number;
  /** As `batch` takes them. */
  operations: t.Operation[];
  /** By this device's clock, in milliseconds. */
  madeAt: number;
}

export interface RejectedWrite extends UnsentWrite {
  error: TabletideError;
  /** Makes the write again. If that fails here, it stays rejected. */
  retry(): Promise<void>;
  discard(): Promise<void>;
}

export interface SyncEvents {
  status: SyncStatus;
  rejected: RejectedWrite;
  /** The server has replaced a provisional automatic key. */
  keyAssigned: { table: string; from: t.Row; to: t.Row };
}

type SentStatus = Omit<SyncStatus, "lastError"> & { lastError?: ErrorDetails };
type SentRejection = Omit<RejectedWrite, "error" | "retry" | "discard"> & { error: ErrorDetails };

interface Update {
  status: SentStatus;
  news: (
    { type: "rejected"; data: SentRejection } | { type: "keyAssigned"; data: SyncEvents["keyAssigned"] }
  )[];
}

type Listeners = { [E in keyof SyncEvents]: Set<(event: SyncEvents[E]) => unknown> };

function rejection(session: Session, sent: SentRejection): RejectedWrite {
  const step = (name: string) => (): Promise<void> =>
    session.callSync((packer) => packer.value(name).value(sent.table).value(sent.id), nothing);
  return { ...sent, error: new TabletideError(sent.error), retry: step("retry"), discard: step("discard") };
}

export async function rejectedWrites(session: Session): Promise<RejectedWrite[]> {
  const all = await session.callSync((packer) => packer.value("rejected"), extra<SentRejection[]>);
  return all.map((sent) => rejection(session, sent));
}

export class Sync {
  #status: SyncStatus = { state: "connecting", pending: 0, rejected: 0, schemaDifferences: [] };
  #shown = "";
  #started: Promise<void>;
  readonly #session: Session;
  readonly #options: SyncOptions;
  readonly #tokens: TokenSource;
  readonly #id: number;
  readonly #listeners: Listeners = { status: new Set(), rejected: new Set(), keyAssigned: new Set() };
  readonly #stopping = new AbortController();

  /** @internal */
  constructor(session: Session, options: SyncOptions) {
    this.#tokens = tokenSource(options?.token);
    this.#session = session;
    this.#options = { ...options, token: "" };
    this.#id = session.newId();
    this.#started = this.#start();
    for (const [event, step] of [
      ["online", "nudge"],
      ["pageshow", "nudge"],
      ["pagehide", "resign"],
    ]) {
      const steer = (): void => void this.#steer(step, nothing).catch(nothing);
      (globalThis as Partial<EventTarget>).addEventListener?.(event, steer, {
        signal: this.#stopping.signal,
      });
    }
    this.#follow().catch((error: TabletideError) => this.#end(hasCode(error, "Closed") ? undefined : error));
  }

  /** A new object whenever anything in it changes. */
  get status(): SyncStatus {
    return this.#status;
  }

  /** Gives a function that removes the listener. */
  on<E extends keyof SyncEvents>(event: E, listener: (event: SyncEvents[E]) => unknown): () => void {
    checkFunction(listener, "the listener");
    if (!Object.hasOwn(this.#listeners, event)) {
      throw new TabletideError({
        code: "InvalidArgument",
        message: "the events are status, rejected and keyAssigned",
      });
    }
    this.#listeners[event].add(listener);
    return () => void this.#listeners[event].delete(listener);
  }

  /** One full push and pull, now. Rejects if it cannot finish; sync goes on trying all the same. */
  async run(): Promise<void> {
    await this.#started;
    try {
      await this.#steer("run", nothing);
    } finally {
      await this.#steer("status", extra<SentStatus>).then((status) => this.#show(status), nothing);
    }
  }

  /** By table, oldest first. */
  rejected(): Promise<RejectedWrite[]> {
    return rejectedWrites(this.#session);
  }

  /** Writes go on being queued, and the next `db.sync()` sends them. */
  stop(): void {
    this.#steer("stop", nothing).catch(nothing);
    this.#end(undefined);
  }

  #start(): Promise<void> {
    const write: Write = (packer) => packer.value("start").value(this.#id).options(this.#options);
    return this.#session.callSync(write, nothing, this.#tokens);
  }

  #steer<T>(step: string, pick: Pick<T>): Promise<T> {
    return this.#session.callSync((packer) => packer.value(step).value(this.#id), pick);
  }

  async #follow(): Promise<void> {
    while (!this.#stopping.signal.aborted) {
      await this.#started;
      const generation = this.#session.generation;
      try {
        const { status, news } = await this.#steer("next", extra<Update>);
        this.#show(status);
        for (const { type, data } of news) {
          if (type === "rejected") this.#emit(type, rejection(this.#session, data));
          else this.#emit(type, data);
        }
      } catch (error) {
        const wasReplaced = this.#session.generation !== generation || hasCode(error, "OutcomeUnknown");
        if (!wasReplaced || this.#stopping.signal.aborted) throw error;
        this.#started = this.#start();
      }
    }
  }

  #end(error: TabletideError | undefined): void {
    if (this.#stopping.signal.aborted) return;
    this.#stopping.abort();
    const { pending, rejected, schemaDifferences } = this.#status;
    this.#status = {
      state: "stopped",
      pending,
      rejected,
      schemaDifferences,
      ...(error && { lastError: error }),
    };
    this.#emit("status", this.#status);
  }

  #show(sent: SentStatus): void {
    const shown = JSON.stringify(sent);
    if (shown === this.#shown || this.#stopping.signal.aborted) return;
    const { lastError, ...rest } = sent;
    this.#shown = shown;
    this.#status = lastError ? { ...rest, lastError: new TabletideError(lastError) } : rest;
    this.#emit("status", this.#status);
  }

  #emit<E extends keyof SyncEvents>(event: E, data: SyncEvents[E]): void {
    for (const listener of [...this.#listeners[event]]) deliver(listener, data);
  }
}
