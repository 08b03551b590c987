// Sync in real Chromium profiles, against the real server on another origin.

import assert from "node:assert/strict";
import { cpSync } from "node:fs";

import { Profile } from "../../pkg-scripts/chromium.js";
import { row } from "./behaviour/support.js";
import { killBrowser, runUntilPaused } from "./support/origin.js";
import { backUp } from "./sync/backup.js";
import { first, second, syncTest } from "./sync/browsers.js";
import { bulky, until } from "./sync/world.js";

const COUNTER = row(0);
const counted = async (remote) => (await remote.get(COUNTER))?.n ?? 0;
const add = (tab, n) => tab.run(({ add }, n) => add(n), n);
const counts = (tab, n) => tab.run(({ counts }, n) => counts(n), n);
const reaches = (tab, state) => tab.run(({ reaches }, state) => reaches(state), state);
const run = (tab) =>
  tab.run(({ sync, until, outcome }) => until(async () => (await outcome(sync.run())) === "resolved"));
const rejections = (tab) =>
  tab.run(async ({ sync }) => (await sync.rejected()).map(({ error }) => error.code));
const waiting = (proxy) => [...proxy.open].filter(({ route }) => route === "wait").length;

/** Adds one to the counter and a row beside it, over and over, and logs how many have resolved. */
async function writeOnAndOn(kit) {
  for (kit.written = 0; !kit.isDone; console.log(++kit.written)) {
    await kit.table.batch([{ update: kit.COUNTER, increment: { n: 1 } }, { insert: { p: "a" } }]);
  }
  return kit.written;
}

syncTest("two devices work apart, and converge after a reload", async ({ newTab, remote, t }) => {
  const [a, b] = [await newTab(first), await newTab(second)];
  await add(a, 1);
  await counts(b, 1);
  t.after(() => second.context.setOffline(false));
  await second.context.setOffline(true);
  await add(b, 10);
  await reaches(b, "offline");
  await add(a, 100);
  await until(async () => (await counted(remote)) === 101);
  await counts(b, 11);
  await second.context.setOffline(false);
  await b.reload();
  await Promise.all([counts(a, 111), counts(b, 111)]);
});

syncTest("coming online cuts a pause short", async ({ newTab, proxy, remote }) => {
  proxy.offline();
  const a = await newTab(first, { url: proxy.url });
  await add(a, 1);
  // Each failed run doubles the pause, which ends up longer than `until` waits.
  await a.run(async ({ sync, outcome }) => {
    for (let round = 0; round < 12; round++) await outcome(sync.run());
  });
  await first.context.setOffline(true);
  proxy.heal();
  await first.context.setOffline(false);
  await until(async () => (await counted(remote)) === 1);
});

syncTest("a snapshot resumes after a reload", async ({ newTab, proxy, remote }) => {
  await remote.putMany(bulky(4500));
  proxy.fail("sync", "hold", { skip: 3 });
  const a = await newTab(first, { url: proxy.url });
  await until(() => proxy.held);
  await a.reload();
  await a.run(async ({ sync, table, until, expect }) => {
    await until(() => sync.status.progress);
    expect(sync.status.progress.rows).to.be.within(2500, 4000);
    expect([sync.status.progress.total, await table.query().count()]).to.deep.equal([4500, 0]);
  });
  const before = proxy.requests("sync").length;
  proxy.heal();
  await reaches(a, "idle");
  assert.equal(await a.run(({ table }) => table.query().count()), 4500);
  assert.ok(proxy.requests("sync").length - before < 4, "it began again");
});

syncTest("each write takes effect once though the server is killed", async ({ newTab, server, remote }) => {
  const tabs = [await newTab(first), await newTab(second)];
  const writing = tabs.map((tab) => tab.run(writeOnAndOn));
  for (let kills = 0; kills < 3; kills++) {
    const wanted = (await counted(remote)) + 20;
    await until(async () => (await counted(remote)) >= wanted);
    await server.stop("SIGKILL");
    await server.start();
  }
  for (const tab of tabs) await tab.run((kit) => void (kit.isDone = true));
  const total = (await Promise.all(writing)).reduce((left, right) => left + right);
  for (const tab of [...tabs, ...tabs]) await run(tab);
  assert.deepEqual([await counted(remote), await remote.query().count()], [total, total + 1]);
  for (const tab of tabs)
    assert.deepEqual(await tab.run(({ table }) => table.query().toArray()), await remote.query().toArray());
});

syncTest("each write takes effect once though the browser is killed", async ({ newTab, proxy, remote }) => {
  for (const losesReplies of [false, true]) {
    const [before, a] = [await counted(remote), await newTab(first, { url: proxy.url })];
    let resolved = 0;
    a.page.on("console", (message) => message.type() === "log" && (resolved = Number(message.text())));
    if (losesReplies) proxy.fail("sync", "lose");
    a.run(writeOnAndOn).catch(() => {});
    await until(async () => resolved >= 30 && (await counted(remote)) > before);
    await killBrowser();
    const again = await newTab(first);
    await run(again);
    const total = await counted(remote);
    assert.ok(total >= before + resolved, `${total} of ${before + resolved} writes are left`);
    assert.equal(await remote.query().count(), total + 1);
    assert.deepEqual(await again.run(({ table }) => table.query().toArray()), await remote.query().toArray());
    await again.page.close();
  }
});

syncTest(
  "a cloned profile sends the shared queue once, and then its own writes",
  async ({ newTab, remote, t }) => {
    const original = await newTab(second, { url: null });
    await add(original, 1);
    await original.run(({ table }) => table.insert({ p: "b" }));
    await second.quit();
    const clone = new Profile();
    t.after(() => clone.remove());
    cpSync(second.folder, clone.folder, { recursive: true });
    const [a, b] = [await newTab(second), await newTab(clone)];
    await Promise.all([add(a, 10), add(b, 100)]);
    for (const tab of [a, b, a]) await run(tab);
    const rows = await remote.query().toArray();
    assert.deepEqual([rows[0].n, rows.length], [111, 2]);
    for (const tab of [a, b]) assert.deepEqual(await tab.run(({ table }) => table.query().toArray()), rows);
  },
);

syncTest("a write that a restore lost is rejected, even after a reload", async ({ newTab, server, t }) => {
  const [a, b] = [await newTab(first), await newTab(second)];
  await add(a, 1);
  await counts(b, 1);
  const restore = await backUp(server, t);
  await add(a, 10);
  await counts(b, 11);
  await a.reload();
  await restore();
  await Promise.all([counts(a, 1), counts(b, 1)]);
  await a.reload();
  assert.deepEqual([await rejections(a), await rejections(b)], [["LostInRestore"], []]);
  await a.run(async ({ sync }) => (await sync.rejected())[0].retry());
  await counts(b, 11);
});

syncTest(
  "an expired token is renewed, or else is needsAuth and not offline",
  async ({ newTab, tokens, remote }) => {
    tokens.terms = { expiresInSeconds: 2 };
    const a = await newTab(first);
    await reaches(a, "idle");
    tokens.terms = { expiresOn: new Date("2001-01-01") };
    await reaches(a, "needsAuth");
    await add(a, 1);
    tokens.terms = { expiresInSeconds: 3600 };
    await until(async () => (await counted(remote)) === 1);
    const states = await a.run(({ heard }) => heard.status.map(({ state }) => state));
    assert.deepEqual([states.includes("offline"), await rejections(a)], [false, []]);
  },
);

syncTest(
  "tabs share one connection, which passes on when its tab closes",
  async ({ newTab, proxy, remote }) => {
    const tabs = [];
    for (const url of [proxy.url, proxy.url, proxy.url, null]) tabs.push(await newTab(first, { url }));
    for (let n = 2; tabs.length > 1; n += 2) {
      await add(tabs.at(-1), 1);
      await remote.update(COUNTER, { increment: { n: 1 } });
      await Promise.all(tabs.map((tab) => counts(tab, n)));
      await Promise.all(tabs.slice(0, -1).map((tab) => reaches(tab, "idle")));
      await until(() => waiting(proxy) === 1);
      assert.equal(await counted(remote), n);
      await tabs.shift().page.close();
    }
    await until(() => waiting(proxy) === 0);
  },
);

syncTest(
  "a tab takes over from one that freezes in mid-push, which then stands down",
  async ({ newTab, proxy, remote }) => {
    const [a, b] = [await newTab(first, { url: proxy.url }), await newTab(first, { url: proxy.url })];
    await reaches(b, "idle");
    proxy.fail("sync", "hold", { count: 1 });
    await add(a, 1);
    await until(() => proxy.held);
    await runUntilPaused(a, ({ pause }) => pause());
    proxy.heal();
    await add(b, 10);
    await until(async () => (await counted(remote)) === 11);
    await remote.update(COUNTER, { increment: { n: 50 } });
    await counts(b, 61);
    await a.devtools.send("Debugger.disable");
    await add(a, 50);
    await Promise.all([a, b].map((tab) => reaches(tab, "idle")));
    await until(async () => (await counted(remote)) === 111 && waiting(proxy) === 1);
    await Promise.all([counts(a, 111), counts(b, 111)]);
  },
);

syncTest("every syncing tab gets each event once", async ({ newTab, proxy, tokens }) => {
  tokens.terms.partition = "a";
  const tabs = [await newTab(first, { url: proxy.url }), await newTab(first, { url: proxy.url })];
  await reaches(tabs[1], "idle");
  proxy.offline();
  await tabs[1].run(({ table }) => Promise.all([table.put({ p: "a" }), table.put({ p: "b", id: 1 })]));
  for (const tab of tabs) {
    await tab.run(({ sync, until }) =>
      until(() => sync.status.lastError?.code === "Unreachable" && sync.status.pending === 2),
    );
  }
  proxy.heal();
  for (const tab of tabs) {
    await tab.run(async ({ heard, sync, until, expect }) => {
      await until(() => heard.rejected.length && heard.keyAssigned.length && sync.status.state === "idle");
      expect([heard.rejected.length, heard.keyAssigned.length, sync.status.rejected]).to.deep.equal([
        1, 1, 1,
      ]);
    });
  }
  await tabs[1].run(({ heard }) => heard.rejected[0].discard());
  await tabs[0].run(({ sync, until }) => until(() => sync.status.rejected === 0));
});

syncTest(
  "a run in a tab that does not hold the connection leaves its status current",
  async ({ newTab, proxy }) => {
    proxy.offline();
    const tabs = [await newTab(first, { url: proxy.url }), await newTab(first, { url: proxy.url })];
    await tabs[0].run(async ({ sync, outcome }) => {
      for (let round = 0; round < 12; round++) await outcome(sync.run());
    });
    await reaches(tabs[1], "offline");
    proxy.heal();
    await run(tabs[1]);
    await Promise.all(
      tabs.map((tab) => tab.run(({ sync, until }) => until(() => sync.status.state === "idle"))),
    );
    assert.equal(await tabs[1].run(({ sync }) => sync.status.lastError), undefined);
  },
);

syncTest("preflights are few, whatever the token and the body", async ({ newTab, proxy, remote }) => {
  const a = await newTab(first, { url: proxy.url });
  for (let n = 1; n <= 10; n++) {
    await a.run(({ table, noise }, id) => table.put({ p: "b", id, data: noise(id, id * 2000) }), n);
    await until(async () => (await remote.query().count()) === n);
    if (n === 5) await a.reload();
  }
  const preflights = proxy.log.filter(({ method }) => method === "OPTIONS").length;
  assert.ok(preflights >= 1 && preflights <= 4, `${preflights} preflights`);
});

syncTest(
  "a plain HTTP page is told of CORS, and syncs once it is allowed",
  async ({ newTab, admin, remote, plainOrigin }) => {
    const tabs = [await newTab(first, { origin: plainOrigin }), await newTab(first, { origin: plainOrigin })];
    await add(tabs[1], 1);
    await tabs[0].run(async ({ sync, reaches, expect }) => {
      await reaches("offline");
      expect(isSecureContext).to.equal(false);
      expect(sync.status.lastError.message).to.include("CORS");
    });
    assert.equal(await counted(remote), 0);
    await admin.setCors([{ origins: [plainOrigin] }]);
    await remote.update(COUNTER, { increment: { n: 10 } });
    await Promise.all(tabs.map((tab) => counts(tab, 11)));
  },
);

syncTest(
  "deleteDatabase refuses to lose writes unless told to, and ends sync",
  async ({ newTab, proxy, remote, tokens }) => {
    tokens.terms.permissions = "r";
    proxy.offline();
    const a = await newTab(first, { url: proxy.url });
    const deletion = (options) =>
      a.run(({ deleteDatabase, outcome }, options) => outcome(deleteDatabase("test", options)), options);
    await add(a, 1);
    assert.equal(await deletion(), "UnsentWrites");
    proxy.heal();
    await run(a);
    assert.deepEqual([await rejections(a), await deletion()], [["Forbidden"], "UnsentWrites"]);
    assert.equal(await deletion({ discardUnsent: true }), "resolved");
    await reaches(a, "stopped");
    await until(() => waiting(proxy) === 0);
    tokens.terms.permissions = "raud";
    await a.reload();
    await add(a, 10);
    await run(a);
    assert.deepEqual([await deletion(), await counted(remote)], ["resolved", 10]);
  },
);

syncTest(
  "after a wipe, sync brings the rows back and sends new writes",
  async ({ newTab, remote, origin }) => {
    const a = await newTab(first);
    await add(a, 1);
    await run(a);
    await a.devtools.send("Storage.clearDataForOrigin", { origin, storageTypes: "indexeddb" });
    await a.run(({ heard, until }) => until(() => heard.cleared === 1));
    await counts(a, 1);
    await add(a, 10);
    await until(async () => (await counted(remote)) === 11);
    await reaches(a, "idle");
    await counts(a, 11);
  },
);
