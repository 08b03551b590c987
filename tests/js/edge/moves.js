// Shards split and merge, and workerd is killed, while clients write and a device syncs.

import assert from "node:assert/strict";
import { test } from "node:test";

import { KEY, all, collect, random, sleep, times } from "../behaviour/support.js";
import { until } from "../sync/world.js";
import { stage, tabletide } from "./support.js";

const [PARTITIONS, WRITERS] = [24, 3];
const ROUNDS = Number(process.env.EDGE_ROUNDS ?? 8);
const SPEC = { key: KEY, indexes: { byWriter: { key: ["writer"] } } };
const timeout = 30_000 * ROUNDS;

test("nothing is lost or doubled by moves and kills", { timeout }, async (t) => {
  const { server, db, link, shards, sign } = await stage(t, ["--shards", "2", "--latency", "4"], { t: SPEC });
  const [table, below] = [db.table("t"), random(Number(process.env.SEED ?? 1))];
  const tunnel = await table.createTunnel("all", { mode: "incremental" });
  const ballast = times(3000, (id) => ({ p: `p${id % PARTITIONS}`, id: -2 - id, text: "x".repeat(500) }));
  await table.putMany(ballast);

  const device = await tabletide.open("device", {
    storage: "memory",
    tables: { t: { key: KEY, synced: true } },
  });
  t.after(() => device.close());
  const sync = device.sync({ url: server.url, token: () => sign({ table: "t", permissions: "raud" }) });

  const [counts, inserted] = [new Map(), []];
  let isOver = false;
  async function write(own, writer) {
    while (!isOver) {
      const [p, id] = [`p${below(PARTITIONS)}`, inserted.length];
      inserted.push({ p, id, writer });
      counts.set(p, (counts.get(p) ?? 0) + 1);
      // A second insert would be refused, and a second increment would show.
      await Promise.all([own.insert({ p, id, writer }), own.update({ p, id: -1 }, { increment: { n: 1 } })]);
      await sleep(5);
    }
  }
  const clients = await Promise.all(times(WRITERS, () => link()));
  const writing = Promise.all([...clients, device].map((each, at) => write(each.table("t"), at)));

  async function disturb() {
    for (let round = 0; round < ROUNDS; round++) {
      const known = await shards();
      const isMerge = known.length > 1 && round % 3 === 2;
      const { firstSlot } = known[below(known.length - Number(isMerge))];
      const move = shards(`${isMerge ? "merge" : "split"}=${firstSlot}`);
      if (round % 4 === 0) {
        assert.notDeepEqual(await move, known);
        continue;
      }
      await Promise.race([move.catch(() => undefined), sleep(below(250))]);
      await server.stop();
      await server.start();
    }
  }
  await Promise.all([writing, disturb().finally(() => (isOver = true))]);
  await until(() =>
    sync.run().then(
      () => true,
      () => false,
    ),
  );

  const counters = Array.from(counts, ([p, n]) => ({ p, id: -1, n }));
  const byKey = (a, b) => (a.p === b.p ? a.id - b.id : a.p < b.p ? -1 : 1);
  const expected = [...ballast, ...counters, ...inserted].sort(byKey);
  assert.deepEqual(await all(table), expected);
  assert.deepEqual(await all(device.table("t")), expected);
  assert.deepEqual(await sync.rejected(), []);
  const byDevice = inserted.filter(({ writer }) => writer === WRITERS).sort(byKey);
  assert.deepEqual(await all(table, { where: { writer: WRITERS }, index: "byWriter" }), byDevice);
  const changes = await collect(tunnel.records({ follow: false }));
  assert.equal(changes.length, ballast.length + 2 * inserted.length);
  assert.equal(
    (await shards()).reduce((sum, { slots }) => sum + slots, 0),
    4096,
  );
});

test("automatic keys, search and the largest values follow a split and a merge", { timeout }, async (t) => {
  const spec = {
    key: { p: "string", id: "autoIncrement" },
    searchIndexes: { main: { fields: { text: "text" } } },
  };
  const { db, shards } = await stage(t, [], { t: spec });
  const [table, large] = [db.table("t"), new Uint8Array(2 ** 21).map((_, at) => at * 31)];
  const fill = () => Promise.all(times(PARTITIONS, (n) => table.insert({ p: `p${n}`, text: "tide" })));
  const found = async () =>
    (await table.search({ query: { match: { field: "text", text: "tide" } }, count: true })).total;
  await fill();
  await table.putMany(times(4, (n) => ({ p: `large${n}`, id: 1, large })));
  assert.equal(await found(), PARTITIONS);
  for (const [round, move] of ["split=0", "split=0", "merge=0", "merge=0"].entries()) {
    await shards(move);
    await fill();
    assert.equal(await table.query({ where: { text: "tide" } }).count(), (round + 2) * PARTITIONS);
    assert.equal(await found(), (round + 2) * PARTITIONS);
    for (const n of times(4))
      assert.ok(Buffer.from((await table.get({ p: `large${n}`, id: 1 })).large).equals(large));
  }
  assert.equal((await shards()).length, 1);
});

test("a shard splits by itself once it is large", { timeout }, async (t) => {
  const { db, shards } = await stage(t, ["--split-bytes", "1000000"], { t: { key: KEY } });
  await db.table("t").putMany(times(1500, (id) => ({ p: `p${id}`, id, text: "x".repeat(1000) })));
  await until(async () => (await db.table("t").get({ p: "p0", id: 0 })) && (await shards()).length > 1);
  assert.equal(await db.table("t").query().count(), 1500);
});

test("writes to all shards are whole, and counted, while shards move", { timeout }, async (t) => {
  const { db, shards } = await stage(t, ["--shards", "2", "--latency", "4"], { t: { key: KEY } });
  const values = times(8, (n) => `('p${n}', 1, 0)`).join();
  let isOver = false;
  async function move() {
    for (let round = 0; !isOver; round++)
      await shards(round % 2 ? "merge=0" : "split=0").then(() => sleep(60));
  }
  async function write() {
    for (let round = 0; round < 25; round++) {
      await db.sql(`INSERT INTO t (p, id, n) VALUES ${values}`);
      await db.sql("UPDATE t SET N = n + 1");
      assert.deepEqual(
        await all(db.table("t")),
        times(8, (n) => ({ p: `p${n}`, id: 1, n: 1 })),
      );
      assert.equal(await db.table("t").deleteRange({ where: { id: 1 } }), 8);
    }
  }
  await Promise.all([move(), write().finally(() => (isOver = true))]);
});

test("a commit that is larger than a letter follows a move", { timeout }, async (t) => {
  const { db, shards } = await stage(t, ["--latency", "20"], { t: { key: KEY } });
  const [table, text] = [db.table("t"), "x".repeat(1_000_000)];
  const keys = ["a", "b", "c"].map((p) => times(36, (id) => ({ p, id })));
  for (const key of keys.flat()) await table.put({ ...key, text });
  const split = shards("split=0");
  await sleep(200);
  for (const own of keys) await table.batch(own.map((key) => ({ merge: { ...key, n: 1 } })));
  assert.equal((await split).length, 2);
  assert.equal(await table.query({ where: { n: 1 } }).count(), 108);
});

test("reads go on while an index is built", { timeout }, async (t) => {
  const { db, link } = await stage(t, ["--shards", "2"], { t: { key: KEY } });
  const [table, other] = [db.table("t"), (await link()).table("t")];
  await table.putMany(times(40_000, (id) => ({ p: `p${id % 4}`, id, n: id })));
  let [isBuilt, reads] = [false, 0];
  const building = db.alterTable("t", { indexes: { byN: { key: ["n"] } } }).finally(() => (isBuilt = true));
  for (; !isBuilt; reads++) await other.get({ p: "p0", id: 0 });
  await building;
  assert.ok(reads > 5, `${reads} reads`);
  assert.equal((await table.query({ where: { n: 7 } }).explain()).index, "byN");
});
