// Opens what earlier releases stored. If this fails, mend the reader: never make the files again.
// Each device was stored together with a server, and ends by syncing with it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { gunzipSync } from "node:zlib";

import { Profile } from "../../pkg-scripts/chromium.js";
import { EdgeServer, Server } from "../../pkg-scripts/server.js";
import { MADE_AT, POLICY, checkDevice, checkServer, checkSynced } from "./formats/contents.js";
import { SERVER_FLAGS, folderOf, inPage, linkTo, sign, tabletide } from "./formats/support.js";
import { ownerOf, succeeds } from "./support/command.js";

const FORMATS = [1];

const profile = new Profile();
// Tests that began together would each launch the browser.
before(() => profile.tab("about:blank"));
after(() => profile.remove());

function newServer(t, Kind) {
  const server = new Kind(SERVER_FLAGS);
  t.after(() => server.remove());
  return server;
}

/** Checks the server, and then has `checkItsDevice` sync with it. */
async function checkPair(server, checkItsDevice) {
  const clock = { now: MADE_AT };
  const db = await tabletide.connect(server.url, { ...server.owner, now: () => clock.now });
  const token = await sign(server, { table: "jobs", policy: POLICY });
  const reader = await tabletide.connect(server.url, { token });
  try {
    await checkServer(tabletide, db, clock, reader);
    await checkItsDevice(await linkTo(server));
    await checkSynced(db);
  } finally {
    await Promise.all([db.close(), reader.close()]);
  }
}

async function shardsOf(server) {
  const token = await sign(server, { resourceTypes: "s", permissions: "rw", expiresInSeconds: 60 });
  const headers = { authorization: `SharedAccessSignature ${token}` };
  return (await fetch(`${server.url}/$tabletide/shards`, { headers })).json();
}

for (const format of FORMATS) {
  const read = (name) => gunzipSync(readFileSync(join(folderOf(format), `${name}.gz`)));
  const unpack = (name, { folder }) => execFileSync("tar", ["-xC", folder], { input: read(`${name}.tar`) });
  const checkBrowser = (name, isEncrypted) => (link) =>
    inPage(profile, "check", { records: JSON.parse(read(`${name}.json`)), isEncrypted, ...link });
  const native = { skip: Server === EdgeServer };

  describe(`format ${format}`, { concurrency: true, timeout: 60_000 }, () => {
    test("a server's folder, and a browser", native, async (t) => {
      const server = newServer(t, Server);
      unpack("server", server);
      await checkPair(await server.start(), checkBrowser("browser", false));
    });

    test("an edge folder, and an encrypted browser", async (t) => {
      const edge = newServer(t, EdgeServer);
      unpack("edge", edge);
      await checkPair(await edge.start(), checkBrowser("browser-encrypted", true));
      assert.equal((await shardsOf(edge)).length, 2);
    });

    test("a server's backup, and an export", native, async (t) => {
      const server = newServer(t, Server);
      await succeeds(["restore", "--data", server.folder, "-"], { input: read("server-backup") });
      const clock = { now: MADE_AT };
      const db = await tabletide.open("imported", { storage: "memory", now: () => clock.now });
      t.after(() => db.close());
      await db.import(read("export"));
      await checkPair(await server.start(), (link) =>
        checkDevice(tabletide, db, clock, { ...link, isImported: true }),
      );
    });

    test("a backup of the edge", async (t) => {
      const edge = await newServer(t, EdgeServer).start();
      await succeeds(["restore", "--endpoint", ownerOf(edge), "-"], { input: read("edge-backup") });
      await checkPair(edge, checkBrowser("browser-encrypted", true));
    });
  });
}
