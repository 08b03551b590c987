// A static file server on loopback, for the browser tests and the benchmarks.

import { readFile, stat } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join } from "node:path";

const TYPES = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".css": "text/css",
  ".json": "application/json",
  ".wasm": "application/wasm",
};

/**
 * @param {Record<string, string>} folders The folder behind each URL prefix. The first match wins.
 * @param {number} [port] Any free one by default.
 * @returns {Promise<{ url: string, close: () => void }>}
 */
export async function serve(folders, port = 0) {
  const server = createServer(async (request, response) => {
    try {
      // Parsing resolves every `..`, so the path cannot leave its folder.
      const { pathname } = new URL(request.url, "http://localhost");
      const prefix = Object.keys(folders).find((each) => pathname.startsWith(each));
      const file = join(
        folders[prefix],
        pathname.slice(prefix.length),
        pathname.endsWith("/") ? "index.html" : "",
      );
      const type = TYPES[extname(file)] ?? "application/octet-stream";
      const headers = {
        "content-type": type,
        "cache-control": "no-cache",
        etag: `"${(await stat(file)).mtimeMs}"`,
      };
      const body = request.headers["if-none-match"] === headers.etag ? undefined : await readFile(file);
      response.writeHead(body ? 200 : 304, headers).end(body);
    } catch {
      response.writeHead(404).end("Not found");
    }
  });
  await new Promise((resolve, reject) => server.once("error", reject).listen(port, "127.0.0.1", resolve));
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    close: () => server.close().closeAllConnections(),
  };
}
