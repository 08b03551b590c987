// Builds, then runs the demo on loopback: the real server, and an app's backend that serves www/ and
// mints tokens. PORT chooses the page's port.

import { once } from "node:events";
import { realpathSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

import express from "express";

import { Server } from "./server.js";
import { root, run } from "./setup.js";

/**
 * @param {string} port
 * @returns {Promise<{ app: import("express").Express, site: import("node:http").Server }>}
 */
async function listen(port) {
  if (!/^\d+$/.test(port) || Number(port) > 65535) {
    throw new Error(`PORT must be a number up to 65535, not "${port}"`);
  }
  const app = express();
  const site = app.listen(Number(port), "127.0.0.1");
  await once(site, "listening").catch((cause) => {
    if (cause.code !== "EADDRINUSE") throw cause;
    throw new Error(`Port ${port} is taken. Stop what uses it, or set PORT to another.`, { cause });
  });
  return { app, site };
}

/**
 * All that a backend does for sync. A real one takes the team and the permissions from its signed-in user.
 * @param {Server} server
 * @returns {Promise<import("express").Router>}
 */
async function backend(server) {
  // It is there only after the build.
  const { signSas } = await import("tabletide/sas");
  return express
    .Router()
    .get("/url", (_, response) => response.type("text").send(server.url))
    .get("/token", (request, response, next) => {
      const permissions = request.query.readOnly === "true" ? "r" : "raud";
      signSas({ ...server.owner, table: "jobs", partition: "north", permissions, expiresInSeconds: 3600 })
        .then((token) => response.type("text").set("cache-control", "no-store").send(token))
        .catch(next);
    });
}

/**
 * @param {{ port?: string, folder?: string, build?: () => void }} [options] The server's folder is
 *   a new, temporary one by default.
 * @returns {Promise<{ url: string, server: Server, close: () => Promise<void> }>}
 */
export async function serveDemo({ port = "5173", folder, build } = {}) {
  // The port comes first, so that a taken one is reported before a long build.
  const { app, site } = await listen(port);
  build?.();
  const [url, alias] = ["127.0.0.1", "localhost"].map((host) => `http://${host}:${site.address().port}`);
  const schema = join(root, "www", "tables.json");
  const server = new Server(
    ["--dev", "--schema", schema, "--cors-origin", url, "--cors-origin", alias],
    folder,
  );
  await server.start().catch((error) => {
    site.close();
    throw error;
  });
  app.use("/api", await backend(server));
  app.use("/tabletide", express.static(join(root, "dist")));
  app.use("/data", express.static(join(root, "node_modules", "vega-datasets", "data")));
  app.use(express.static(join(root, "www")));
  const close = async () => {
    site.close().closeAllConnections();
    await server.stop();
  };
  return { url, server, close };
}

if (realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  const { url, server, close } = await serveDemo({
    port: process.env.PORT || undefined,
    folder: join(root, "target", "demo"),
    build: () => run("node", ["pkg-scripts/build.js"]),
  }).catch((error) => {
    console.error(error.message);
    process.exit(1);
  });
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, close);
  console.log(`The demo is at ${url}, and syncs with ${server.url}. Press Ctrl+C to stop.`);
}
