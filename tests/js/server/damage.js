// Damage to each file of the data folder. FLIPS says how many random bits of each are tried.

import assert from "node:assert/strict";
import { cpSync, readFileSync, readdirSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { isDeepStrictEqual } from "node:util";

import { connect, stage, timeout } from "../access/support.js";
import { all, random, row, times } from "../behaviour/support.js";
import { scratch } from "./support.js";

const FLIPS = Number(process.env.FLIPS ?? 1);
/** Fjall checks none of these: a journal's first tag and sequence number, and a table's in the list. */
const UNCHECKED_BYTES = [0, 12, 45];
const KINDS = {
  "the journal": /\.jnl$/,
  "a table": /keyspaces.1.tables.\d+$/,
  "the list of tables": /keyspaces.1.(current|v\d+)$/,
  "the list of keyspaces": /keyspaces.0./,
  "the keys": /^account\.json$/,
  "a format's number": /(format|version)$/,
};

/** Leaves rows in two tables and in the journal, and gives all of them. */
async function fill({ server, admin, jobs }) {
  await admin.alterTable("jobs", { indexes: { byTag: { key: ["tag"] } } });
  // These fill blocks that no start reads.
  await jobs.putMany(times(60, (n) => row(30 + n, { text: `${n}`.padEnd(1000, "x") })));
  for (const [part, flush] of [
    () => admin.compact(),
    () => server.stop(),
    () => server.stop("SIGKILL"),
  ].entries()) {
    for (const n of times(10))
      await jobs.putMany([row(part * 10 + n, { tag: n }), row(99, { tag: part * 10 + n })]);
    await flush();
    if (part > 0) await server.start();
  }
  // The last start has also cut the journal to the part that is in use.
  const contents = await read(server.url, server.owner);
  await server.stop("SIGKILL");
  return contents;
}

async function read(url, owner) {
  const db = await connect(url, owner);
  const jobs = db.table("jobs");
  try {
    return [await all(jobs), await all(jobs, { index: "byTag" }), await jobs.getMany(times(100, row))];
  } finally {
    await db.close();
  }
}

function* damagesTo(bytes) {
  yield ["missing", (path) => rmSync(path)];
  for (const length of [0, bytes.length >> 1])
    yield [`cut to ${length}`, (path) => truncateSync(path, length)];
  const dice = random(bytes.length);
  const bits = [...UNCHECKED_BYTES.map((at) => at * 8), ...times(FLIPS, () => dice(bytes.length * 8))];
  for (const bit of new Set(bits.filter((bit) => bit < bytes.length * 8))) {
    const [at, mask] = [bit >> 3, 1 << (bit % 8)];
    yield [`byte ${at} ^ ${mask}`, (path) => writeFileSync(path, bytes.with(at, bytes[at] ^ mask))];
  }
}

test("damage to the data folder", { timeout: timeout + FLIPS * 10_000 }, async (t) => {
  const staged = await stage(t);
  const [{ server }, contents, intact] = [staged, await fill(staged), scratch(t)];
  const { folder, owner } = server;
  cpSync(folder, intact, { recursive: true });

  async function startAndRead() {
    server.log = "";
    const started = await server.start().then(
      () => true,
      () => false,
    );
    const outcome = started
      ? await read(server.url, owner).then(
          (found) => (isDeepStrictEqual(found, contents) ? "intact" : "wrong data"),
          (error) => error.code,
        )
      : "refused";
    await server.stop("SIGKILL");
    const { exitCode, signalCode } = server.process;
    return exitCode === 1 || signalCode === "SIGKILL" ? outcome : `a crash: ${server.log}`;
  }

  async function outcomeOf(file, damage) {
    rmSync(folder, { recursive: true });
    cpSync(intact, folder, { recursive: true });
    damage(join(folder, file));
    const outcome = await startAndRead();
    if (outcome !== "refused") return outcome;
    cpSync(join(intact, file), join(folder, file));
    return (await startAndRead()) === "intact" ? outcome : "refused, but harmed other files";
  }

  const files = readdirSync(intact, { recursive: true }).filter((it) => statSync(join(intact, it)).isFile());
  for (const [kind, pattern] of Object.entries(KINDS)) {
    await t.test(`in ${kind} is refused, Corrupt or harmless`, async (t) => {
      const outcomes = {};
      for (const file of files.filter((it) => pattern.test(it))) {
        for (const [name, damage] of damagesTo(readFileSync(join(intact, file)))) {
          (outcomes[await outcomeOf(file, damage)] ??= []).push(`${file}: ${name}`);
        }
      }
      t.diagnostic(
        Object.entries(outcomes)
          .map(([name, { length }]) => `${name}: ${length}`)
          .join(", "),
      );
      assert.notDeepEqual(outcomes, {});
      for (const allowed of ["refused", "Corrupt", "intact"]) delete outcomes[allowed];
      // An altered key cannot be told from a renewed one.
      if (kind === "the keys") delete outcomes.Unauthenticated;
      assert.deepEqual(outcomes, {});
    });
  }
});
