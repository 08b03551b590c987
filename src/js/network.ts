// The other end of `host/web/network.rs`. Failures are handed over as text.

import { TabletideError } from "./errors.js";
import type { Pending } from "./pending.js";

const WORTH_COMPRESSING = 8 << 10;

export interface TokenSource {
  fetch(table: string): Promise<string>;
}

function explain(error: unknown): never {
  const cause = error instanceof Error && error.cause instanceof Error ? ` (${error.cause.message})` : "";
  // eslint-disable-next-line @typescript-eslint/only-throw-error -- The engine takes the cause as text.
  throw `${String(error)}${cause}`;
}

async function send(
  url: string,
  pairs: string[],
  bytes: BufferSource,
  signal: AbortSignal,
  onChunk: () => void,
): Promise<unknown> {
  const headers = new Headers();
  for (let at = 0; at < pairs.length; at += 2) headers.set(pairs[at], pairs[at + 1]);
  let body = bytes;
  if (bytes.byteLength >= WORTH_COMPRESSING) {
    body = await new Response(
      new Blob([bytes]).stream().pipeThrough(new CompressionStream("gzip")),
    ).arrayBuffer();
    headers.set("content-encoding", "gzip");
  }
  const response = await fetch(url, {
    method: "POST",
    headers,
    body,
    signal,
    credentials: "omit",
    redirect: "error",
  });
  const retryAfter = response.headers.get("retry-after") ?? undefined;
  const chunks: Uint8Array[] = [];
  for (const reader = response.body?.getReader(); reader;) {
    const { value } = await reader.read();
    if (!value || signal.aborted) break;
    chunks.push(value);
    onChunk();
  }
  return { status: response.status, retryAfter, chunks };
}

/** `headers` has each name and then its value. */
export function post(url: string, headers: string[], body: BufferSource, onChunk: () => void): Pending {
  const controller = new AbortController();
  const promise = send(url, headers, body, controller.signal, onChunk).catch((error: unknown) => {
    // A page is not told why a request failed.
    const hint =
      "location" in globalThis
        ? "; the device may be offline, or the server's CORS rules leave this origin out"
        : "";
    return explain(hint === "" ? error : `${String(error)}${hint}`);
  });
  promise.catch(() => undefined);
  return { promise, cancel: () => controller.abort() };
}

export function tokenSource(token: unknown): TokenSource {
  if (typeof token !== "string" && typeof token !== "function") {
    throw new TabletideError({
      code: "InvalidArgument",
      message: "token must be a string, or a function that gives one",
    });
  }
  const get = (table: string): unknown =>
    typeof token === "string" ? token : (token as (table?: string) => unknown)(table || undefined);
  const check = (given: unknown): string =>
    typeof given === "string" ? given : explain(`it gave ${typeof given}, not a string`);
  // The app's code runs only once the engine is off the stack.
  return { fetch: (table) => Promise.resolve(table).then(get).then(check, explain) };
}
