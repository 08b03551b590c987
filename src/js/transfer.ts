// Moves bytes between streams and the engine, which does all reading and writing of formats.

import { TabletideError, checkFunction, deliver } from "./errors.js";
import { type Session, type Write, extra, nothing } from "./session.js";
import type { Column, Row, Where } from "./types.js";

/** A string is the file's text. A stream is first put into a `Blob`, as rows are read twice. */
export type ImportSource = Blob | string | Uint8Array | ReadableStream<Uint8Array>;

export interface TransferProgress {
  /** An import of rows checks the whole file before it writes any. */
  phase: "checking" | "writing" | "reading";
  rows: number;
  bytes: number;
  /** Of an import. */
  totalBytes?: number;
}

interface Reporting {
  onProgress?: (progress: TransferProgress) => unknown;
}

export type RowFormat = "csv" | "json" | "jsonl";
export type ColumnType =
  "string" | "number" | "bigint" | "double" | "boolean" | "date" | "guid" | "binary" | "json";

export interface ExportOptions extends Reporting {
  /** All by default. */
  tables?: readonly string[];
}

export interface ImportOptions extends Reporting {
  /** Lets the file's tables take the place of those that have rows. */
  replace?: boolean;
  signal?: AbortSignal;
}

export interface RowExportOptions<R = Row> extends Reporting {
  format: RowFormat;
  where?: Where<R>;
  select?: readonly Column<R>[];
}

export interface RowImportOptions<R = Row> extends Reporting {
  /** By default, what the file looks like. */
  format?: RowFormat;
  /** For columns whose type should not be worked out from their values. */
  types?: { [C in Column<R>]?: ColumnType };
  /** For a CSV file in which `1.234` or `01/02/2027` could be read in two ways. */
  decimalMark?: "." | ",";
  dateOrder?: "dayFirst" | "monthFirst";
  signal?: AbortSignal;
}

export interface Imported {
  tables: string[];
  rows: number;
}

const CHUNK_BYTES = 1 << 20;

/** One import or export in the engine. */
class Job {
  readonly #session: Session;
  readonly #id: number;
  readonly #onProgress: Reporting["onProgress"];

  constructor(session: Session, onProgress: Reporting["onProgress"]) {
    if (onProgress !== undefined) checkFunction(onProgress, "onProgress");
    this.#session = session;
    this.#id = session.newId();
    this.#onProgress = onProgress;
  }

  step<T>(name: string, write: Write = (packer) => packer): Promise<T> {
    return this.#session.callTransfer((packer) => write(packer.value(name).value(this.#id)), extra<T>);
  }

  report(progress: TransferProgress): void {
    if (this.#onProgress) deliver(this.#onProgress, progress);
  }

  cancel(): Promise<void> {
    return this.step<void>("cancel").catch(nothing);
  }
}

/** With no `table`, the whole database. */
export function exportFrom(
  session: Session,
  table: string | undefined,
  { onProgress, ...options }: Reporting = {},
): ReadableStream<Uint8Array> {
  const job = new Job(session, onProgress);
  return new ReadableStream({
    start: () => job.step("export", (packer) => packer.value(table).options(options)),
    async pull(controller): Promise<void> {
      const next = await job.step<{ chunk: Uint8Array; progress: TransferProgress } | undefined>("next");
      if (!next) return controller.close();
      controller.enqueue(next.chunk);
      job.report(next.progress);
    },
    cancel: () => job.cancel(),
  });
}

function toBlob(source: ImportSource): Blob | Promise<Blob> {
  if (source instanceof Blob) return source;
  if (typeof source === "string" || ArrayBuffer.isView(source) || source instanceof ReadableStream) {
    return new Response(source as BodyInit).blob();
  }
  throw new TabletideError({
    code: "InvalidArgument",
    message: "import takes a Blob, a File, a string, a Uint8Array or a ReadableStream",
  });
}

export async function importInto(
  session: Session,
  table: string | undefined,
  source: ImportSource,
  { onProgress, signal, ...options }: Reporting & { signal?: AbortSignal } = {},
): Promise<Imported> {
  const [job, blob] = [new Job(session, onProgress), await toBlob(source)];
  try {
    await job.step("import", (packer) => packer.value(table).options(options));
    for (;;) {
      for (let at = 0; at < blob.size; at += CHUNK_BYTES) {
        signal?.throwIfAborted();
        const chunk = new Uint8Array(await blob.slice(at, at + CHUNK_BYTES).arrayBuffer());
        const progress = await job.step<TransferProgress>("feed", (packer) => packer.value(chunk));
        job.report({ ...progress, totalBytes: blob.size });
      }
      signal?.throwIfAborted();
      // With no result, the engine wants the file again.
      const imported = await job.step<Imported | undefined>("end");
      if (!imported) continue;
      job.report({ phase: "writing", rows: imported.rows, bytes: blob.size, totalBytes: blob.size });
      return imported;
    }
  } finally {
    await job.cancel();
  }
}
