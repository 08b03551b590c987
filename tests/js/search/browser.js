// Search on real IndexedDB. The model stays in Node, and each call is made in a tab.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";

import { Profile } from "../../../pkg-scripts/chromium.js";
import { KEY, row, times } from "../behaviour/support.js";
import { serveSite } from "../support/site.js";
import { START, TABLES, runHistory } from "./model/history.js";
import { indexOf } from "./support.js";

async function openInPage([entry, name, tables, now]) {
  globalThis.now = now;
  globalThis.db = await (await import(entry)).open(name, { tables, now: () => globalThis.now });
}

function callInPage([method, argument, now]) {
  globalThis.now = now;
  const { db } = globalThis;
  return (method in db ? db : db.table("t"))[method](argument);
}

describe("in Chromium", () => {
  const [profile, uncaught] = [new Profile(), []];
  let site;
  before(async () => (site = await serveSite()));
  after(async () => {
    await profile.remove();
    site.close();
    assert.deepEqual(uncaught, []);
  });

  async function newTab(entry, name, tables, clock) {
    const page = await profile.tab(site.url);
    page.on("pageerror", (error) => uncaught.push(error));
    const open = () => page.evaluate(openInPage, [entry, name, tables, clock.now]);
    const methods = ["search", "put", "putMany", "merge", "delete", "deleteRange", "compact", "stats"];
    const call = (method) => (argument) => page.evaluate(callInPage, [method, argument, clock.now]);
    await open();
    return {
      page,
      reload: () => page.reload().then(open),
      ...Object.fromEntries(methods.map((it) => [it, call(it)])),
    };
  }

  test("searches agree with the model across reloads, with writes from a tab that has no search", async () => {
    const clock = { now: START };
    const full = await newTab("tabletide/full", "model", TABLES, clock);
    const other = await newTab("tabletide/full", "model", TABLES, clock);
    const plain = await newTab("tabletide", "model", TABLES, clock);
    let turns = 0;
    const host = {
      clock,
      reader: { search: (options) => (turns++ % 7 ? full : other).search(options) },
      writer: (d) => d.pick([full, plain, plain]),
      compact: () => (turns % 2 ? full : plain).compact(),
      stats: full.stats,
      restart: full.reload,
    };
    await runHistory(host, { seed: 100 * (process.env.SEARCH_SEED ?? 0), steps: 20, ids: 80 });
  });

  test("a scan never shows later rows, even if another tab compacts its snapshot away", async () => {
    const [tables, clock] = [{ t: { key: KEY, ...indexOf({ n: "number" }) } }, { now: START }];
    const [reader, writer] = [
      await newTab("tabletide/full", "scan", tables, clock),
      await newTab("tabletide/full", "scan", tables, clock),
    ];
    const fill = async (n) => {
      await writer.page.evaluate(async (n) => {
        const rows = Array.from({ length: 5000 }, (_, id) => ({ p: "a", id, n, text: `${id}`.repeat(40) }));
        await globalThis.db.table("t").putMany(rows);
      }, n);
      await writer.compact();
    };
    await fill(1);
    await reader.page.evaluate(async () => {
      globalThis.parts = await globalThis.db.table("t").parallelScan({ parts: 2, select: ["n"] });
    });
    await fill(2);
    await fill(3);
    const json = await reader.page.evaluate(() =>
      Promise.all(globalThis.parts.map((part) => Array.fromAsync(part))).then(
        (parts) => JSON.stringify(parts.flat()),
        (error) => error.code,
      ),
    );
    if (json === "Busy") return;
    assert.deepEqual(
      JSON.parse(json).sort((left, right) => left.id - right.id),
      times(5000, (id) => row(id, { n: 1 })),
    );
  });
});
