import type { Send } from "./rows.js";
import { type Session, nothing } from "./session.js";
import type { TunnelRecord } from "./types.js";

const IDLE_CHECKPOINT_MS = 10_000;

export interface ReadOptions {
  /** Reads one channel instead of all. */
  channel?: number;
  /** The most records in a batch; 1,000 by default. */
  limit?: number;
  /** Whether to wait for more on reaching the end. True by default. */
  follow?: boolean;
  /** Ends the iteration. */
  signal?: AbortSignal;
}

export interface TunnelBatch<R, K = never> {
  records: TunnelRecord<R, K>[];
  /** Records, durably, that everything up to here has been dealt with. */
  checkpoint(): Promise<void>;
}

interface Progress {
  position: string;
  caughtUp: boolean;
  ended: boolean;
}

/** A named, durable consumer of a table. Iteration starts after the last checkpoint. */
export class Tunnel<R, K = never> implements AsyncIterable<TunnelRecord<R, K>> {
  readonly name: string;
  readonly #session: Session;
  readonly #send: Send;

  constructor(session: Session, send: Send, name: string) {
    this.#session = session;
    this.#send = send;
    this.name = name;
  }

  /** A batch is checkpointed when the loop asks for the next one, so one that failed comes again. */
  async *batches(options: ReadOptions = {}): AsyncGenerator<TunnelBatch<R, K>, void> {
    const { follow = true, signal, ...read } = options;
    let position: string | undefined;
    let [isUnsaved, savedAt] = [false, performance.now()];
    for (let wait = false; !signal?.aborted;) {
      const [records, progress] = await this.#read({ ...read, position, wait });
      const hasMoved = progress.position !== position;
      const checkpoint = (): Promise<void> =>
        this.#send("checkpoint", (packer) => packer.value(this.name).value(progress.position), nothing);
      if (signal?.aborted || (this.#session.closing && wait)) return;
      if (records.length > 0) yield { records, checkpoint };
      isUnsaved ||= hasMoved;
      // Passing over other channels' records is not worth a commit each time.
      const isDue =
        records.length > 0 || !follow || progress.ended || performance.now() - savedAt > IDLE_CHECKPOINT_MS;
      if (isUnsaved && isDue && !this.#session.closing) {
        await checkpoint();
        [isUnsaved, savedAt] = [false, performance.now()];
      }
      if (progress.ended || (progress.caughtUp && !follow) || this.#session.closing) return;
      position = progress.position;
      wait = progress.caughtUp;
    }
  }

  async *records(options?: ReadOptions): AsyncGenerator<TunnelRecord<R, K>, void> {
    for await (const batch of this.batches(options)) for (const record of batch.records) yield record;
  }

  [Symbol.asyncIterator](): AsyncGenerator<TunnelRecord<R, K>, void> {
    return this.records();
  }

  #read(options: object): Promise<[TunnelRecord<R, K>[], Progress]> {
    return this.#send(
      "readTunnel",
      (packer) => packer.value(this.name).options(options),
      (records: TunnelRecord<R, K>[], progress: Progress) => [records, progress],
    );
  }
}
