// Searches, parallel scans, and the progress of a new search index.

import { deliver } from "./errors.js";
import type { Send } from "./rows.js";
import type * as s from "./search-types.js";
import { extra, nothing } from "./session.js";

const SCAN_PAGE = 2000;
const PROGRESS_MILLIS = 100;

/** What the engine gives beside the rows. */
interface Rest extends Omit<s.SearchResult, "hits"> {
  scores: number[];
  highlights?: Record<string, string[]>[];
}

function result(rows: unknown[], { scores, highlights, ...rest }: Rest): unknown {
  const hit = (row: unknown, at: number): s.Hit<unknown> =>
    highlights ? { row, score: scores[at], highlights: highlights[at] } : { row, score: scores[at] };
  return { hits: rows.map(hit), ...rest };
}

export function search<Result>(send: Send, options: unknown): Promise<Result> {
  return send("search", (packer) => packer.options(options), result) as Promise<Result>;
}

export async function parallelScan<R>(
  send: Send,
  options: s.ScanOptions<R, unknown> & { parts: number },
): Promise<AsyncIterable<R>[]> {
  const { parts, ...rest } = options;
  const page = (part: number, token?: string, limit = SCAN_PAGE): Promise<s.SearchResult<R>> =>
    search(send, { ...rest, limit, token, scan: { snapshot, part, parts } });
  const snapshot = await send("searchSnapshot", (packer) => packer.options(rest), extra<number>);
  // A mistake in the options shows now, and not in each part.
  await page(0, undefined, 1);
  return Array.from({ length: parts }, (_, part) => ({
    async *[Symbol.asyncIterator](): AsyncGenerator<R, void> {
      let next: s.SearchResult<R> | undefined;
      do {
        next = await page(part, next?.token);
        for (const hit of next.hits) yield hit.row;
      } while (next.token !== undefined);
    },
  }));
}

/** Tells how far each index is until `building` is done, and once more then. */
export async function reportProgress(
  send: Send,
  indexes: string[],
  building: Promise<void>,
  onProgress: (progress: s.IndexProgress) => unknown,
): Promise<void> {
  const report = async (): Promise<void> => {
    for (const index of indexes) {
      const { rows, total } = await send(
        "searchStatus",
        (packer) => packer.options({ index }),
        extra<s.IndexProgress>,
      );
      deliver(onProgress, { index, rows, total });
    }
  };
  let reporting = Promise.resolve();
  const timer = setInterval(() => void (reporting = reporting.then(report).catch(nothing)), PROGRESS_MILLIS);
  await building.finally(() => clearInterval(timer));
  await reporting.then(report).catch(nothing);
}
