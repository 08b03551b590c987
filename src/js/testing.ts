// The entry point `tabletide/testing`, for Node only. It has no engine and needs no test runner.

import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { DEV, launch, onExit } from "./launch.js";
import type { Tables } from "./types.js";

export interface TestServerOptions {
  /** By default `TABLETIDE_BINARY`, or else `tabletide` on the `PATH`. */
  binary?: string;
  /** As `open` takes them. */
  tables?: Tables;
  /** The path of a JSON file, in place of `tables`. */
  schema?: string;
  /** The origins whose pages may call the server. None by default. */
  corsOrigins?: readonly string[];
  /** Lets the `now` option of `connect()` set the tables' clock. */
  testClock?: boolean;
  /** Further arguments for `tabletide serve`. */
  flags?: readonly string[];
}

export interface TestServer {
  /** The account's, for `connect()` and `db.sync()`. */
  url: string;
  account: string;
  key: string;
  /** Ends the server and deletes its data. It may be called again. */
  stop: () => Promise<void>;
}

/** Starts an empty server of its own on a free loopback port, and resolves once that takes requests. */
export async function startServer(options: TestServerOptions = {}): Promise<TestServer> {
  const { tables, corsOrigins = [], testClock, flags = [] } = options;
  if (tables && options.schema) throw new TypeError("startServer takes tables or schema, not both");
  const folder = mkdtempSync(join(tmpdir(), "tabletide-test-"));
  const remove = (): void => rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  const cancelRemoval = onExit(remove);
  let server: ChildProcess | undefined;
  const stop = async (): Promise<void> => {
    // The data is about to go, so there is nothing to finish.
    if (server?.kill("SIGKILL")) await once(server, "exit");
    remove();
    cancelRemoval();
  };
  try {
    let schema = options.schema;
    if (tables) writeFileSync((schema = join(folder, "schema.json")), JSON.stringify(tables));
    const { child, ready } = launch(options.binary ?? (process.env.TABLETIDE_BINARY || "tabletide"), [
      ...["--dev", "--data", join(folder, "data"), "--listen", "127.0.0.1:0"],
      ...(schema ? ["--schema", schema] : []),
      ...corsOrigins.flatMap((origin) => ["--cors-origin", origin]),
      ...(testClock ? ["--test-clock"] : []),
      ...flags,
    ]);
    const url = await ready;
    server = child;
    return { url, ...DEV, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
