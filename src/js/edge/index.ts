// The entry point `tabletide/edge`: a Worker, and the class of its Durable Objects.

import { Engine } from "./engine.js";
import { type Env, Namespace, settingsOf } from "./namespace.js";

export type { Env };
export { TabletideShard } from "./object.js";

async function readBody(request: Request, most: number): Promise<Uint8Array | undefined> {
  const encoding = request.headers.get("content-encoding") ?? "identity";
  const body =
    encoding === "identity"
      ? request.body
      : request.body?.pipeThrough(new DecompressionStream(encoding as CompressionFormat));
  const chunks: Uint8Array<ArrayBuffer>[] = [];
  let size = 0;
  for (const reader = body?.getReader(); reader;) {
    const { value } = await reader.read();
    if (!value) break;
    if ((size += value.length) > most) return undefined;
    chunks.push(value);
  }
  return chunks.length === 1 ? chunks[0] : new Uint8Array(await new Blob(chunks).arrayBuffer());
}

function responseOf(status: number, pairs: string[], body: Uint8Array<ArrayBuffer>): Response {
  const headers = new Headers({ date: new Date().toUTCString() });
  // Miniflare would call an empty body gzip.
  if (body.length === 0) headers.set("content-encoding", "identity");
  for (let at = 0; at < pairs.length; at += 2) headers.append(pairs[at], pairs[at + 1]);
  return new Response(body.length > 0 ? body : null, { status, headers });
}

export default {
  fetch(request: Request, env: Env, context: { waitUntil(work: Promise<unknown>): void }): Promise<Response> {
    const [engine, settings] = [Engine.current, settingsOf(env)];
    const gateway = engine.gateways.get(settings) ?? new engine.glue.Gateway(settings);
    engine.gateways.set(settings, gateway);
    const { method, url, headers } = request;
    const pairs: string[] = [];
    headers.forEach((value, name) => pairs.push(name, value));
    const response = engine.run<Response>((resolve) =>
      gateway.handle(method, url, headers.get("cf-connecting-ip") ?? "", pairs, new Namespace(env), {
        readBody: (most) => readBody(request, most),
        respond: (...response) => resolve(responseOf(...response)),
      }),
    );
    // A task that was cut off when its client left would never be freed.
    context.waitUntil(response);
    return response;
  },
};
