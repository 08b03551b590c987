// `node tests/js/formats/make.js NUMBER` stores the built version's databases in format-NUMBER. Needs GNU tar.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";

import { Profile } from "../../../pkg-scripts/chromium.js";
import { EdgeServer, Server } from "../../../pkg-scripts/server.js";
import { ownerOf, succeeds } from "../support/command.js";
import { FaultyProxy } from "../support/proxy.js";
import { MADE_AT, fillServer } from "./contents.js";
import { SERVER_FLAGS, folderOf, inPage, linkTo, tabletide } from "./support.js";

function refuse(reason) {
  console.error(reason);
  process.exit(1);
}

const [format] = process.argv.slice(2);
if (!/^[1-9]\d*$/.test(format)) refuse("Usage: node tests/js/formats/make.js NUMBER");
if (existsSync(folderOf(format)))
  refuse(`format-${format} exists, and later releases must open it as it is.`);
if (Server === EdgeServer) refuse("Unset EDGE_SHARDS: this needs the native server too.");

const draft = mkdtempSync(join(tmpdir(), "tabletide-format-"));
const save = (name, bytes) => writeFileSync(join(draft, name), gzipSync(bytes, { level: 9 }));

function assertRunsAndJournal({ compaction, logBytes }) {
  assert.ok(compaction.runs > 0 && logBytes > 0, "some must be flushed, and some not");
}

/** Fills the server, and a browser that syncs with it. Gives the browser's export. */
async function fillPair(server, browserName, isEncrypted) {
  await server.start();
  const db = await tabletide.connect(server.url, { ...server.owner, now: () => MADE_AT });
  await fillServer(tabletide, db).finally(() => db.close());

  const proxy = await new FaultyProxy(server.url).start();
  proxy.fail("sync", "lose");
  const options = { ...(await linkTo(server)), lossyUrl: proxy.url, isEncrypted };
  const { records, stats, exported } = await inPage(profile, "make", options).finally(() => proxy.close());
  assertRunsAndJournal(stats);
  assert.equal(`${records.version}`, format, "this build writes another format");
  save(`${browserName}.json.gz`, JSON.stringify(records));
  return Buffer.from(exported, "base64");
}

async function saveServer(server, name) {
  save(`${name}-backup.gz`, await succeeds(["backup", "-"], { endpoint: ownerOf(server) }));
  // An orderly stop would flush the journal.
  await server.stop("SIGKILL");
  const flags = ["--sparse", "--sort=name", "--owner=0", "--group=0", "--numeric-owner"];
  save(`${name}.tar.gz`, execFileSync("tar", [...flags, "-cC", server.folder, "."], { maxBuffer: Infinity }));
}

const profile = new Profile();
const [server, edge] = [new Server(SERVER_FLAGS), new EdgeServer([...SERVER_FLAGS, "--shards", "2"])];
try {
  save("export.gz", await fillPair(server, "browser", false));
  await saveServer(server, "server");
  assert.equal(readFileSync(join(server.folder, "format"), "utf8").trim(), format);

  await fillPair(edge, "browser-encrypted", true);
  await saveServer(edge, "edge");
  cpSync(draft, folderOf(format), { recursive: true, force: false, errorOnExist: true });
} finally {
  await Promise.all([profile.remove(), server.remove(), edge.remove()]);
  rmSync(draft, { recursive: true });
}
