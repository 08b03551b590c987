// Backs up and restores a server as its documentation says: stopped, by copying its folder.

import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Gives a function that restores the server to its present state. */
export async function backUp(server, t) {
  const copy = mkdtempSync(join(tmpdir(), "tabletide-backup-"));
  t.after(() => rmSync(copy, { recursive: true, force: true }));
  const whileStopped = async (from, to) => {
    await server.stop();
    rmSync(to, { recursive: true });
    cpSync(from, to, { recursive: true });
    await server.start();
  };
  await whileStopped(server.folder, copy);
  return () => whileStopped(copy, server.folder);
}
