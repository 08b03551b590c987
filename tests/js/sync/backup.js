// Backs up a running server with `tabletide backup`, and puts it back with `tabletide restore`.

import { rmSync } from "node:fs";
import { join } from "node:path";

import { EdgeServer } from "../../../pkg-scripts/server.js";
import { ownerOf, scratch, succeeds } from "../support/command.js";

/** Gives a function that restores the server to its present state. */
export async function backUp(server, t) {
  const file = scratch(t)("backup");
  await succeeds(["backup", file], { endpoint: ownerOf(server) });
  return async () => {
    await server.stop();
    if (server instanceof EdgeServer) {
      rmSync(join(server.folder, "objects"), { recursive: true });
      await server.start();
      return succeeds(["restore", "--endpoint", ownerOf(server), file]);
    }
    rmSync(join(server.folder, "tables"), { recursive: true });
    await succeeds(["restore", "--data", server.folder, file]);
    await server.start();
  };
}
