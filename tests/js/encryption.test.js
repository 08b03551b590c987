// Encryption at rest, in Chromium.

import assert from "node:assert/strict";

import { topics } from "./behaviour/index.js";
import { originTest } from "./support/origin.js";

/** Adds to the tab's kit: `keyOf(n)`, `openWith(n, options)`, and `stored()` for all records as text. */
async function keyedTab(newTab) {
  const tab = await newTab();
  await tab.run((kit) => {
    kit.keyOf = (n) => kit.noise(n, 32);
    kit.openWith = (n, options) => kit.openRows({ encryptionKey: kit.keyOf(n), ...options });
    kit.stored = async () =>
      (await kit.readRecords()).map(({ store, key, value }) => `${store} ${key} ${value}`);
  });
  return tab;
}

const inTab = (name, body) => originTest(name, async (newTab) => (await keyedTab(newTab)).run(body));
const wipe = ({ devtools }, origin) =>
  devtools.send("Storage.clearDataForOrigin", { origin, storageTypes: "indexeddb" });

inTab("no name, key, value, index or unsent write is stored as it is", async (kit) => {
  const { open, deleteDatabase, readRecords, keyOf, expect } = kit;
  // They share nothing that compression could take out.
  const [table, column, id, indexed, unsent] = ["Qwertzu", "Xkcdvbn", "Plmokij", "Hgfdsay", "JRTEWCZ"];
  async function visible(encryptionKey) {
    const tables = { [table]: { key: { id: "string" }, indexes: { by: { key: [column] } }, synced: true } };
    const db = await open("test", { tables, encryptionKey });
    await db.table(table).put({ id, [column]: indexed, unsent });
    // Now only the outbox has it.
    await db.table(table).put({ id, [column]: indexed });
    const found = [];
    for (const store of ["journal", "blocks"]) {
      const records = (await readRecords()).filter((record) => record.store === store);
      const text = records.map(({ value }) => new TextDecoder("latin1").decode(value)).join();
      found.push([table, column, id, indexed, unsent].filter((word) => text.includes(word)).length);
      await db.compact();
    }
    if (encryptionKey) expect((await kit.stored()).join()).not.to.include(`${encryptionKey}`);
    await deleteDatabase("test", { discardUnsent: true });
    return found;
  }
  expect(await visible(undefined)).to.deep.equal([5, 5]);
  expect(await visible(keyOf(1))).to.deep.equal([0, 0]);
});

inTab("rows come back after compaction, and no nonce is used twice", async (kit) => {
  const { db, rows } = await kit.openWith(1, kit.SMALL);
  for (const n of kit.range(30)) await rows.putMany(kit.group(n, 20, 2000));
  await db.close();
  const sealed = (await kit.readRecords()).filter(({ value }) => value instanceof Uint8Array);
  kit.expect(sealed.length).to.be.above(20);
  kit.expect(new Set(sealed.map(({ value }) => `${value.slice(0, 12)}`)).size).to.equal(sealed.length);
  kit.expectGroups(await (await kit.openWith(1)).rows.query().toArray(), 30, 20, 2000);
});

inTab("a wrong or missing key is refused, and changes nothing", async (kit) => {
  const { openWith, openRows, outcome, stored, expect } = kit;
  const { db, rows } = await openWith(1);
  await rows.putMany(kit.group(0));
  await db.close();
  const before = await stored();
  expect([await outcome(openWith(2)), await outcome(openRows())]).to.deep.equal(["WrongKey", "WrongKey"]);
  expect(await stored()).to.deep.equal(before);
  kit.expectGroups(await (await openWith(1)).rows.query().toArray(), 1);
});

inTab("a plain database takes no key, and is encrypted by export and import", async (kit) => {
  const { open } = await import("tabletide/full");
  const db = await open("test", { tables: { rows: { key: { group: "integer", id: "integer" } } } });
  await db.table("rows").putMany(kit.group(0));
  kit.expect(await kit.outcome(kit.openWith(1))).to.equal("WrongKey");
  kit.expect(await kit.outcome(db.changeEncryptionKey(kit.keyOf(1)))).to.equal("WrongKey");
  const sealed = await open("sealed", { encryptionKey: kit.keyOf(1) });
  await sealed.import(db.export());
  kit.expectGroups(await sealed.table("rows").query().toArray(), 1);
});

inTab("what is no key is refused before anything is stored", async (kit) => {
  const make = (name, uses) => crypto.subtle.generateKey({ name, length: 256 }, false, uses);
  const unfit = [
    null,
    "",
    "password",
    new Uint8Array(16),
    kit.range(32),
    await make("AES-GCM", ["encrypt"]),
    await make("AES-CBC", ["encrypt", "decrypt"]),
  ];
  for (const encryptionKey of unfit) {
    kit
      .expect(await kit.outcome(kit.openRows({ encryptionKey })), `${encryptionKey}`)
      .to.equal("InvalidArgument");
  }
  kit.expect(await indexedDB.databases()).to.deep.equal([]);
  const { db } = await kit.openWith(1);
  for (const key of [undefined, ...unfit]) {
    kit.expect(await kit.outcome(db.changeEncryptionKey(key)), `${key}`).to.equal("InvalidArgument");
  }
  kit.expect(await kit.outcome(kit.openWith(1))).to.equal("resolved");
});

inTab("a CryptoKey that cannot be extracted opens what its bytes do", async (kit) => {
  const encryptionKey = await crypto.subtle.importKey("raw", kit.keyOf(1), "AES-GCM", false, [
    "encrypt",
    "decrypt",
  ]);
  await kit.increment((await kit.openRows({ encryptionKey })).rows);
  kit.expect(await kit.increment((await kit.openWith(1)).rows)).to.equal(2);
});

inTab("any record that is altered, cut or moved is Corrupt", async (kit) => {
  const { openWith, outcome, readRecords, writeRecords, expect } = kit;
  const { db, rows } = await openWith(1);
  await rows.putMany(kit.group(0, 20, 5000));
  await db.compact();
  for (const n of [1, 2]) await rows.putMany(kit.group(n, 20, 5000));
  await db.close();
  async function readAll() {
    const { db, rows } = await openWith(1);
    await rows
      .query()
      .toArray()
      .finally(() => db.close());
  }
  const records = await readRecords();
  const sealed = records.filter(({ store }) => store !== "identity");
  expect(new Set(sealed.map(({ store }) => store)).size).to.equal(2);
  for (const [at, record] of sealed.entries()) {
    const { value } = record;
    const flip = (byte) => value.with(byte, value.at(byte) ^ 1);
    const changes = [flip(0), flip(20), flip(-1), value.slice(0, 5), sealed.at(at - 1).value];
    for (const [change, value] of changes.entries()) {
      await writeRecords(records.map((each) => (each === record ? { ...each, value } : each)));
      expect(await outcome(readAll()), `${record.store} ${record.key}, change ${change}`).to.equal("Corrupt");
    }
  }
  await writeRecords(records);
  expect(await outcome(readAll())).to.equal("resolved");
});

originTest("after a change of key only the new one opens, and an open tab carries on", async (newTab) => {
  const [a, b] = [await keyedTab(newTab), await keyedTab(newTab)];
  for (const tab of [a, b]) await tab.run(async (kit) => void Object.assign(kit, await kit.openWith(1)));
  const add = (tab) => tab.run(({ increment, rows }) => increment(rows));
  await add(b);
  await a.run(({ db, keyOf }) => db.changeEncryptionKey(keyOf(2)));
  assert.deepEqual([await add(b), await add(a)], [2, 3]);
  await b.run(async ({ openWith, outcome, increment, expect }) => {
    expect(await outcome(openWith(1))).to.equal("WrongKey");
    expect(await increment((await openWith(2)).rows)).to.equal(4);
  });
});

originTest("after a wipe, the new database is encrypted with the latest key", async (newTab, origin) => {
  const tab = await keyedTab(newTab);
  await tab.run(async (kit) => {
    Object.assign(kit, await kit.openWith(1));
    await kit.increment(kit.rows);
    await kit.db.changeEncryptionKey(kit.keyOf(2));
  });
  await wipe(tab, origin);
  await tab.run(async ({ rows, increment, openRows, openWith, outcome, expect }) => {
    expect(await increment(rows)).to.equal(1);
    expect([await outcome(openRows()), await outcome(openWith(1))]).to.deep.equal(["WrongKey", "WrongKey"]);
    expect(await increment((await openWith(2)).rows)).to.equal(2);
  });
});

originTest(
  "after a wipe, a tab from before a change of key does not bring back the old",
  async (newTab, origin) => {
    const [a, b] = [await keyedTab(newTab), await keyedTab(newTab)];
    await b.run(async (kit) => void Object.assign(kit, await kit.openWith(1)));
    await a.run(async ({ openWith, keyOf }) => {
      const { db } = await openWith(1);
      await db.changeEncryptionKey(keyOf(2));
      await db.close();
    });
    await wipe(b, origin);
    await b.run(({ outcome, increment, rows }) => outcome(increment(rows)));
    assert.equal(await a.run(({ outcome, openWith }) => outcome(openWith(2))), "resolved");
  },
);

originTest("the app may zero its copy of the key once the database is open", async (newTab, origin) => {
  const tab = await keyedTab(newTab);
  await tab.run(async (kit) => {
    const encryptionKey = kit.keyOf(1);
    Object.assign(kit, await kit.openRows({ encryptionKey }));
    encryptionKey.fill(0);
  });
  await wipe(tab, origin);
  await tab.run(async ({ rows, increment, openWith, expect }) => {
    expect([await increment(rows), await increment((await openWith(1)).rows)]).to.deep.equal([1, 2]);
  });
});

inTab("deleteDatabase needs the key to look for unsent writes, or leave to lose them", async (kit) => {
  const { open, deleteDatabase, keyOf, outcome, expect } = kit;
  const { listDatabases } = await import("tabletide");
  const db = await open("test", {
    tables: { t: { key: { id: "integer" }, synced: true } },
    encryptionKey: keyOf(1),
  });
  await db.table("t").put({ id: 1 });
  await (await open("empty", { encryptionKey: keyOf(1) })).close();
  const attempt = (encryptionKey) => outcome(deleteDatabase("test", { encryptionKey }));
  expect([await attempt(), await attempt(keyOf(2)), await attempt(keyOf(1))]).to.deep.equal([
    "WrongKey",
    "WrongKey",
    "UnsentWrites",
  ]);
  expect(await listDatabases()).to.have.members(["test", "empty"]);
  expect((await db.unsent()).map(({ operations }) => operations)).to.deep.equal([[{ put: { id: 1 } }]]);
  await deleteDatabase("test", { discardUnsent: true });
  await deleteDatabase("empty", { encryptionKey: keyOf(1) });
  expect(await listDatabases()).to.deep.equal([]);
});

originTest("the behaviour suite passes on an encrypted database", async (newTab, _, t) => {
  const { run } = await newTab();
  for (const [topic, { cases }] of Object.entries(topics)) {
    await t.test(topic, async () => {
      for (const name of Object.keys(cases)) {
        await run(
          async ({ noise }, [topic, name]) => {
            const [tabletide, { runCase }] = await Promise.all([
              import("tabletide"),
              import("/tests/behaviour/index.js"),
            ]);
            const open = (name, options) => tabletide.open(name, { encryptionKey: noise(1, 32), ...options });
            const deleteDatabase = (name, options) =>
              tabletide.deleteDatabase(name, { encryptionKey: noise(1, 32), ...options });
            await runCase({ tabletide: { ...tabletide, deleteDatabase }, open }, topic, name);
          },
          [topic, name],
        ).catch((cause) => assert.fail(`${name}: ${cause.message}`));
      }
    });
  }
});
