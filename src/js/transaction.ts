// Runs a transaction's callback, and runs it again for as long as it meets conflicts.

import { TabletideError, checkFunction, hasCode } from "./errors.js";
import { timer } from "./pending.js";
import { Rows, type Send } from "./rows.js";
import { type Session, type Write, nothing } from "./session.js";
import { Steps } from "./steps.js";
import type { KeyValue } from "./values.js";

export interface TransactionOptions {
  /** For all attempts together; 60,000 by default. */
  timeoutMs?: number;
}

export type TransactionBody<R, T, K = never, A = never> = (
  transaction: Transaction<R, K, A>,
) => T | Promise<T>;

/** Reads see a snapshot and this transaction's own writes. Nobody else sees those until it commits. */
export class Transaction<R, K = never, A = never> extends Rows<R, K, A> {
  readonly #abort: () => void;

  constructor(send: Send, abort: () => void) {
    super(send);
    this.#abort = abort;
  }

  /** Discards the writes. `transaction` still resolves with what the callback returns. */
  abort(): void {
    this.#abort();
  }
}

/** A slow callback, which may even be waiting for the next in line, holds it up no longer than this. */
const TURN_MS = 30;

const noArguments: Write = (packer) => packer;

/** The last transaction in line to try again, by session and then by table and partition. */
const lines = new WeakMap<Session, Map<string, Promise<unknown>>>();

export async function transact<R, T, K, A>(
  session: Session,
  table: string,
  partition: KeyValue,
  body: TransactionBody<R, T, K, A>,
  options: TransactionOptions | undefined,
): Promise<T> {
  checkFunction(body, "the callback");
  const run = new Run(session, table, partition, body, options);
  try {
    return await run.attempt();
  } catch (error) {
    if (!run.shouldRetry(error)) throw error;
  }
  // Of transactions that all start again together only one wins, so those that have lost take turns.
  const line = lines.get(session) ?? new Map<string, Promise<unknown>>();
  const name = JSON.stringify([table, String(partition)]);
  const turn = Promise.resolve(line.get(name));
  const outcome = turn
    .then(() => run.retry())
    .catch((error: unknown) => {
      const message =
        "the transaction ran out of time, having met other writes to what it read, or lost its server";
      throw run.isLate(error) ? new TabletideError({ code: "Conflict", message, retryable: true }) : error;
    });
  const next: Promise<unknown> = turn
    .then(() => Promise.race([outcome.catch(nothing), timer(TURN_MS, false).promise]))
    .then(() => line.get(name) === next && line.delete(name));
  lines.set(session, line.set(name, next));
  return outcome;
}

class Run<R, T, K, A> {
  readonly #startedAt = performance.now();

  constructor(
    private readonly session: Session,
    private readonly table: string,
    private readonly partition: KeyValue,
    private readonly body: TransactionBody<R, T, K, A>,
    private readonly options: TransactionOptions | undefined,
  ) {}

  shouldRetry(error: unknown): boolean {
    return hasCode(error, "Conflict") && this.#timeLeft() > 0;
  }

  isLate(error: unknown): boolean {
    // A timer may fire a little early by this clock.
    return hasCode(error, "TransactionEnded") && this.#timeLeft() < 2;
  }

  async retry(): Promise<T> {
    for (let attempts = 0; ; attempts++) {
      try {
        return await this.attempt();
      } catch (error) {
        if (!this.shouldRetry(error)) throw error;
      }
      if (attempts > 0) await timer(Math.random() * Math.min(2 ** attempts, 50), true).promise;
    }
  }

  async attempt(): Promise<T> {
    const [id, steps] = [this.session.newId(), new Steps()];
    let isAborted = false;
    const call: Send = (method, write, pick) =>
      this.session.call(
        (packer) => write(packer.value("transaction").value(id).value(method).value(this.table)),
        pick,
      );
    const abort = (): void => {
      isAborted = true;
      call("abort", noArguments, nothing).catch(nothing);
    };
    const run = async (): Promise<T> => {
      const result = await this.body(new Transaction((...request) => steps.add(call(...request)), abort));
      if (!isAborted) await steps.finish();
      return result;
    };
    await call("begin", (packer) => packer.value(this.partition).options(this.options), nothing);
    try {
      const result = await this.#inTime(run());
      if (!isAborted) await call("commit", noArguments, nothing);
      return result;
    } catch (error) {
      abort();
      throw steps.conflict ?? error;
    }
  }

  #timeLeft(): number {
    return this.#startedAt + (this.options?.timeoutMs ?? 60_000) - performance.now();
  }

  async #inTime<U>(work: U | Promise<U>): Promise<U> {
    let handle: ReturnType<typeof setTimeout> | undefined;
    const message = "the transaction ran past its time limit, and nothing of it was written";
    const limit = new Promise<never>((_, reject) => {
      handle = setTimeout(
        () => reject(new TabletideError({ code: "TransactionEnded", message })),
        this.#timeLeft(),
      );
    });
    try {
      return await Promise.race([work, limit]);
    } finally {
      clearTimeout(handle);
    }
  }
}
