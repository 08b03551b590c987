import { deliver, report } from "./errors.js";
import type { Pick } from "./instance.js";
import type { Send } from "./rows.js";
import { type Session, all, extra } from "./session.js";
import type { Explanation, Page } from "./types.js";
import { watch } from "./watch.js";

function page<R>(rows: R[], token: string | undefined): Page<R> {
  return token === undefined ? { rows } : { rows, token };
}

/** Runs anew each time that one of its methods is called. */
export class Query<R> implements AsyncIterable<R> {
  protected readonly options: object | undefined;
  readonly #send: Send;

  constructor(send: Send, options: object | undefined) {
    this.#send = send;
    this.options = options;
  }

  /** Every row, from one snapshot. */
  toArray(): Promise<R[]> {
    return this.#run("query", all<R>);
  }

  count(): Promise<number> {
    return this.#run("count", extra<number>);
  }

  /** Runs the query, and tells how it was answered and what that cost. */
  explain(): Promise<Explanation> {
    return this.#run("explain", extra<Explanation>);
  }

  /** A later page may show later commits. */
  page(options?: { size?: number; token?: string | undefined }): Promise<Page<R>> {
    return this.#send("page", (packer) => packer.options(this.options).options(options), page<R>);
  }

  /** Reads page by page, so the result may be of any size. */
  async *[Symbol.asyncIterator](): AsyncGenerator<R, void> {
    let token: string | undefined;
    do {
      const page = await this.page({ token });
      for (const row of page.rows) yield row;
      token = page.token;
    } while (token !== undefined);
  }

  #run<T>(method: string, pick: Pick<T>): Promise<T> {
    return this.#send(method, (packer) => packer.options(this.options), pick);
  }
}

/** A query on a table, as opposed to one within a transaction. */
export class LiveQuery<R> extends Query<R> {
  readonly #session: Session;
  readonly #table: string;

  constructor(session: Session, table: string, send: Send, options: object | undefined) {
    super(send, options);
    this.#session = session;
    this.#table = table;
  }

  /**
   * Calls `onRows` with the result, and again whenever that changes, until the function that this
   * returns is called. An error ends the watch; with no `onError` it is reported as uncaught.
   */
  watch(onRows: (rows: R[]) => unknown, onError: (error: unknown) => void = report): () => void {
    return watch(
      this.#session,
      (packer) => packer.value("start").value(this.#table).options(this.options),
      onRows,
      onError,
    );
  }

  /** Makes it a Svelte store, whose value is `undefined` until the first rows are there. */
  subscribe(onValue: (rows: R[] | undefined) => unknown): () => void {
    const stop = this.watch(onValue);
    deliver(onValue, undefined);
    return stop;
  }
}
