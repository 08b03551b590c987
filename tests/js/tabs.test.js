// Several tabs on one database, and tabs that pause, crash or leave.

import assert from "node:assert/strict";
import { once } from "node:events";

import { chromium } from "playwright-core";

import { crashTab, killBrowser, originTest, profile, runUntilPaused } from "./support/origin.js";

/** A tab with `db` and `rows` on its kit. */
async function openTab(newTab, options) {
  const tab = await newTab();
  await tab.run(async (kit, options) => void Object.assign(kit, await kit.openRows(options)), options);
  return tab;
}

const SMALL = { cacheBytes: 262_144 };
const increment = ({ increment, rows }) => increment(rows);

originTest(
  "three tabs and a worker lose no increment or transaction, and none starves",
  async (newTab, _, t) => {
    const tabs = [await newTab(), await newTab(), await newTab()];
    const plan = { parties: 4, rounds: 25 };
    const inWorker = (_, plan) => {
      const worker = new Worker("/tests/support/contender.js", { type: "module" });
      worker.postMessage(plan);
      return new Promise((resolve, reject) => {
        worker.onmessage = ({ data }) => (Array.isArray(data) ? resolve : reject)(data);
        worker.onerror = reject;
      });
    };
    const counts = await Promise.all([
      ...tabs.map(({ run }, party) => run(({ contend }, plan) => contend(plan), { ...plan, party })),
      tabs[0].run(inWorker, { ...plan, party: 3 }),
    ]);
    t.diagnostic(`rounds by party: ${counts.map(({ length }) => length)}`);
    const total = counts.flat().length;
    assert.deepEqual([new Set(counts.flat()).size, Math.max(...counts.flat())], [total, total]);
    const stored = await (
      await openTab(newTab)
    ).run(({ rows }) => rows.query({ where: { group: { lt: 2 } } }).toArray());
    assert.deepEqual(
      stored.map(({ n }) => n),
      [total, -total, total],
    );
  },
);

originTest("a read sees the write that another tab has just had resolved", async (newTab) => {
  const [writer, reader] = [await openTab(newTab), await openTab(newTab)];
  for (let n = 1; n <= 30; n++) {
    await writer.run(increment);
    assert.equal(await reader.run(async ({ rows, COUNTER }) => (await rows.get(COUNTER)).n), n);
  }
});

originTest("so does a read under a lease, with no broadcast to help it", async (newTab) => {
  const [writer, reader] = [await openTab(newTab), await newTab()];
  await writer.run((kit) => {
    kit.intercept(
      BroadcastChannel.prototype,
      "postMessage",
      (proceed, { name }) => name === "turns" && proceed(),
    );
    const turns = new BroadcastChannel("turns");
    turns.onmessage = async () => turns.postMessage(await kit.increment(kit.rows));
    return kit.increment(kit.rows);
  });
  await reader.run(async ({ openRows, intercept, expect, COUNTER }) => {
    const turns = new BroadcastChannel("turns");
    let [written, transactions] = [1, 0];
    turns.onmessage = ({ data }) => (written = data);
    intercept(IDBDatabase.prototype, "transaction", (proceed) => (transactions++, proceed()));
    // A connection that has just lost its lease waits before it takes another, so each round has its own.
    for (let round = 1; round <= 10; round++) {
      const { db, rows } = await openRows();
      let isAsked = false;
      for (let seen = 0; seen <= round;) {
        const [least, before] = [written, transactions];
        seen = (await rows.get(COUNTER)).n;
        expect(seen).to.be.at.least(least);
        const isLeased = transactions === before;
        if (isLeased && !isAsked) turns.postMessage((isAsked = true));
        await scheduler.postTask(() => {});
      }
      await db.close();
    }
  });
});

originTest("a scan never sees half a batch while another tab writes and compacts", async (newTab) => {
  const [writer, reader] = [await openTab(newTab, SMALL), await openTab(newTab, SMALL)];
  await Promise.all([
    writer.run(async ({ rows, group }) => {
      for (let number = 0; number < 150; number++) await rows.batch(group(number).map((put) => ({ put })));
    }),
    reader.run(async ({ rows, expectGroups }) => {
      for (let found = []; found.length < 3000;) {
        found = await rows.query().toArray();
        expectGroups(found, Math.ceil(found.length / 20));
      }
    }),
  ]);
});

originTest("live queries and tunnels follow another tab, and a checkpoint holds in it", async (newTab) => {
  const [writer, reader] = [await openTab(newTab, SMALL), await openTab(newTab, SMALL)];
  await reader.run(async (kit) => {
    kit.live = kit.follow(kit.rows.query({ where: { group: 49 } }));
    kit.tunnel = await kit.rows.createTunnel("feed", { mode: "incremental" });
  });
  await Promise.all([
    reader.run(async ({ tunnel, live, until, expectGroups }) => {
      const found = [];
      for await (const { records, checkpoint } of tunnel.batches()) {
        await checkpoint();
        if (found.push(...records.map(({ row }) => row)) >= 1000) break;
      }
      expectGroups(found, 50);
      await until(() => live.rows?.length === 20);
    }),
    writer.run(async ({ rows, group }) => {
      for (let number = 0; number < 50; number++) await rows.putMany(group(number));
    }),
  ]);
  await writer.run(async ({ rows, expect }) => {
    await rows.delete({ group: 49, id: 0 });
    const rest = await Array.fromAsync((await rows.tunnel("feed")).records({ follow: false }));
    expect(rest.map(({ type }) => type)).to.deep.equal(["delete"]);
  });
  await reader.run(({ live, until }) => until(() => live.rows.length === 19));
});

originTest("a newer format is not blocked, is refused, and is left as it is", async (newTab) => {
  const [old, newer] = [await openTab(newTab), await newTab()];
  await old.run(async (kit) => {
    await kit.increment(kit.rows);
    kit.live = kit.follow(kit.rows.query());
    await kit.until(() => kit.live.rows);
  });
  await newer.run(async (kit) => {
    const [{ name, version }] = await indexedDB.databases();
    (await kit.answer(indexedDB.open(name, version + 1))).close();
    kit.before = [await indexedDB.databases(), await kit.readRecords()];
  });
  await old.run(async ({ db, rows, openRows, increment, outcome, expect, COUNTER }) => {
    const calls = [increment(rows), rows.get(COUNTER), db.compact(), openRows()];
    expect(await Promise.all(calls.map(outcome))).to.deep.equal(calls.map(() => "UnsupportedFormat"));
    await db.close();
  });
  await newer.run(async ({ before, readRecords, expect }) => {
    expect([await indexedDB.databases(), await readRecords()]).to.deep.equal(before);
  });
});

originTest("deleteDatabase closes every tab's connection, and waits for a frozen one", async (newTab) => {
  const [frozen, deleter] = [await openTab(newTab), await openTab(newTab)];
  await frozen.run(increment);
  await runUntilPaused(frozen, ({ pause }) => pause());
  await deleter.run((kit) => void (kit.deletion = kit.deleteDatabase("test")));
  await frozen.devtools.send("Debugger.disable");
  await deleter.run(({ deletion }) => deletion);
  for (const { run } of [frozen, deleter]) {
    await run(async ({ rows, increment, outcome, expect, COUNTER }) => {
      expect([await outcome(rows.get(COUNTER)), await outcome(increment(rows))]).to.deep.equal([
        "Closed",
        "Closed",
      ]);
      expect(await indexedDB.databases()).to.deep.equal([]);
    });
  }
  assert.equal(await (await openTab(newTab)).run(increment), 1);
});

originTest("deleteDatabase calls onBlocked for a connection that stays open", async (newTab) => {
  await (
    await openTab(newTab)
  ).run(async ({ answer, deleteDatabase, STORAGE_NAME }) => {
    const stubborn = await answer(indexedDB.open(STORAGE_NAME));
    await deleteDatabase("test", { onBlocked: () => stubborn.close() });
  });
});

for (const [moment, store] of Object.entries({ commit: "journal", compaction: "blocks" })) {
  originTest(`a tab paused in a ${moment} holds up no other, and then carries on`, async (newTab) => {
    const [paused, other] = [await openTab(newTab, SMALL), await openTab(newTab, SMALL)];
    const write = async ({ rows, group, pauseAtWrite, COUNTER }, { first, store }) => {
      if (store) pauseAtWrite(store, 2);
      for (let number = first; number < 120; number += 2) {
        await Promise.all([rows.putMany(group(number + 1)), rows.update(COUNTER, { increment: { n: 1 } })]);
      }
    };
    const { finished } = await runUntilPaused(paused, write, { first: 0, store });
    await other.run(write, { first: 1 });
    await other.run(({ db }) => db.compact());
    await paused.devtools.send("Debugger.disable");
    await finished;
    await other.run(async ({ db, rows, group, expect, expectGroups, COUNTER }) => {
      expect((await rows.get(COUNTER)).n).to.equal(120);
      await rows.putMany(group(0));
      await db.compact();
      expectGroups(await rows.query().toArray(), 121);
    });
  });
}

/** Writes batches, logging each that resolves. It stops in the debugger, or runs on until it is ended. */
async function writeUntilEnded({ rows, group, pauseAtWrite }, { first, moment, nth }) {
  if (moment === "compaction") pauseAtWrite("blocks", nth);
  if (moment === "a commit") pauseAtWrite("journal", nth);
  for (let number = first; number < first + 2000; number++) {
    await rows.batch(group(number).map((put) => ({ put })));
    console.log(number + 1);
  }
}

/** Ends a writing tab four times. Each `round` picks other moments. */
async function endRepeatedly(newTab, end, round) {
  let tab = await openTab(newTab, SMALL);
  await tab.run(({ db }) => db.alterTable("rows", { indexes: { byTag: { key: ["tag"] } } }));
  let first = 0;
  for (const [moment, nth] of [
    ["a commit", 30 + round],
    ["compaction", 1 + (round % 13)],
    ["compaction", 14 + round],
    ["full flow", 40 + round],
  ]) {
    let resolved = first;
    tab.devtools.on("Runtime.consoleAPICalled", ({ args }) => (resolved = args[0].value));
    await tab.devtools.send("Runtime.enable");
    if (moment === "full flow") {
      tab.run(writeUntilEnded, { first }).catch(() => {});
      while (resolved < first + nth) await once(tab.devtools, "Runtime.consoleAPICalled");
    } else {
      await runUntilPaused(tab, writeUntilEnded, { first, moment, nth });
    }
    await end(tab);
    tab = await openTab(newTab, SMALL);
    first = await tab.run(async ({ rows, expect, expectGroups }) => {
      const found = await rows.query().toArray();
      expectGroups(found, Math.ceil(found.length / 20));
      const names = (rows) => rows.map(({ tag, group, id }) => [tag, group, id]).join(" ");
      const indexed = await rows.query({ index: "byTag", select: ["tag"] }).toArray();
      expect(names(indexed) === names(found.sort((a, b) => a.tag - b.tag)), "the index agrees").to.equal(
        true,
      );
      return found.length / 20;
    });
    assert.ok(first >= resolved, `${moment}: ${first} of ${resolved} batches are left`);
  }
}

for (const [ending, end] of Object.entries({ "a crashed tab": crashTab, "a killed browser": killBrowser })) {
  for (let round = 0; round < (process.env.KILLS ?? 4) / 4; round++) {
    originTest(`${ending} loses no resolved write and tears no batch, round ${round + 1}`, (newTab) =>
      endRepeatedly(newTab, end, round),
    );
  }

  originTest(`a backfill cut short by ${ending} finishes by itself`, async (newTab) => {
    const tab = await openTab(newTab, SMALL);
    await runUntilPaused(tab, async ({ db, rows, group, range, pauseAtWrite }) => {
      await rows.putMany(range(1000).flatMap((number) => group(number, 20, 10)));
      await db.compact();
      pauseAtWrite("journal", 4);
      await db.alterTable("rows", { indexes: { byTag: { key: ["tag"] } } });
    });
    await end(tab);
    await (
      await newTab()
    ).run(async ({ openRows, until, expect, expectGroups, SMALL }) => {
      const { db, rows } = await openRows(SMALL);
      const isReady = async () => (await db.describeTable("rows")).indexes.byTag.ready;
      expect(await isReady(), "ready at once").to.equal(false);
      expect(await rows.query({ where: { tag: 3 } }).count()).to.equal(4000);
      await until(isReady);
      expect(await rows.query({ index: "byTag" }).count()).to.equal(20_000);
      expect(await rows.query({ index: "byTag", where: { tag: 3 } }).count()).to.equal(4000);
      expectGroups(await rows.query().toArray(), 1000, 20, 10);
    });
  });
}

originTest(
  "a page in the back/forward cache holds up no tab, and comes back up to date",
  async (newTab, origin, t) => {
    await profile.quit();
    t.after(() => profile.quit());
    profile.context = await chromium.launchPersistentContext(profile.folder, {
      executablePath: process.env.CHROMIUM,
      ignoreDefaultArgs: ["--disable-back-forward-cache"],
    });
    const [{ devtools }, other] = [await newTab(), await openTab(newTab)];
    // Playwright loses track of a restored page, so this one is driven through the protocol.
    const evaluate = async (expression) => {
      const { result, exceptionDetails } = await devtools.send("Runtime.evaluate", {
        expression,
        awaitPromise: true,
      });
      assert.equal(exceptionDetails, undefined);
      return result.value;
    };
    const go = async (expression) =>
      (await Promise.all([once(devtools, "Page.frameNavigated"), evaluate(expression)]))[0][0].type;
    const count = () =>
      evaluate(
        `import("/tests/support/kit.js").then(async (kit) => kit.increment(window.rows ??= (await kit.openRows()).rows))`,
      );
    await devtools.send("Page.enable");
    assert.equal(await count(), 1);

    await go(`location.href = "${origin}/?away"`);
    assert.equal(await go("history.back()"), "BackForwardCacheRestore");
    assert.equal(await count(), 2);

    // The browser may restore the page or load it anew; either way it must see the write.
    await go("history.forward()");
    assert.equal(await other.run(increment), 3);
    await go("history.back()");
    assert.equal(await count(), 4);

    await go("history.forward()");
    await other.run(({ deleteDatabase }) => deleteDatabase("test"));
  },
);
