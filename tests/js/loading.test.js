// Getting the engine into a page, and replacing it when it traps.

import assert from "node:assert/strict";

import { originTest } from "./support/origin.js";
import { importInNode } from "./support/site.js";

const WASM = "/tabletide/tabletide.wasm";
const tryOpen = ({ openRows, increment }) =>
  openRows().then(
    ({ rows }) => increment(rows),
    ({ code, message }) => `${code}: ${message}`,
  );

originTest(
  "importing does nothing, and the first open fetches the engine from beside the script",
  async (newTab) => {
    assert.equal(typeof (await importInNode()).open, "function");
    await (
      await newTab()
    ).run(async ({ open, intercept, expect }, WASM) => {
      const fetched = performance
        .getEntriesByType("resource")
        .map(({ name }) => name)
        .filter((name) => name.endsWith(".wasm"));
      expect([fetched, await indexedDB.databases()]).to.deep.equal([[], []]);
      intercept(window, "fetch", (proceed, _, [url]) => (fetched.push(String(url)), proceed()));
      await Promise.all([open("a"), open("b")]);
      await open("c");
      expect(fetched).to.deep.equal([location.origin + WASM]);
    }, WASM);
  },
);

for (const [sources, expected] of [
  ["'self'", /^LoadFailed: .*must allow 'wasm-unsafe-eval'/],
  ["'self' 'wasm-unsafe-eval'; default-src 'none'", /^LoadFailed: .*connect-src/],
  ["'self' 'wasm-unsafe-eval'; default-src 'none'; connect-src 'self'", /^1$/],
]) {
  originTest(`under a policy of script-src ${sources}`, async (newTab) => {
    const { page } = await newTab();
    // Code run through the debugger is exempt from parts of the policy, so the page runs its own.
    const script = `import * as kit from "/tests/support/kit.js"; document.title = await (${tryOpen})(kit);`;
    await page.route("**/app.js", (route) => route.fulfill({ contentType: "text/javascript", body: script }));
    await page.route("**/app", (route) =>
      route.fulfill({
        headers: { "content-type": "text/html", "content-security-policy": `script-src ${sources}` },
        body: '<script type="module" src="app.js"></script>',
      }),
    );
    await page.goto(new URL("/app", page.url()).href);
    await page.locator("title").waitFor({ state: "attached" });
    assert.match(await page.title(), expected);
  });
}

for (const [name, answer] of Object.entries({
  "answers HTML": (route) => route.fulfill({ contentType: "text/html", body: "<!doctype html>" }),
  "answers 404": (route) => route.fulfill({ status: 404 }),
  "cannot be reached": (route) => route.abort(),
})) {
  originTest(`if the engine's URL ${name}, open says what to do and can be tried again`, async (newTab) => {
    const { page, run } = await newTab();
    await page.route(`**${WASM}`, answer, { times: 1 });
    assert.match(await run(tryOpen), /^LoadFailed: .*serve its \.wasm file beside the script.*`wasm`/s);
    assert.equal(await run(tryOpen), 1);
  });
}

originTest("the engine loads whatever its content type", async (newTab) => {
  const { page, run } = await newTab();
  await page.route(`**${WASM}`, async (route) =>
    route.fulfill({ response: await route.fetch(), contentType: "text/plain" }),
  );
  assert.equal(await run(tryOpen), 1);
});

for (const kind of ["string", "URL", "ArrayBuffer", "Uint8Array", "Module"]) {
  originTest(`the wasm option may be of type ${kind}`, async (newTab) => {
    const { page, run } = await newTab();
    await page.route(`**${WASM}`, (route) => route.abort());
    const count = await run(
      async ({ openRows, increment }, [kind, string]) => {
        const bytes = await (await fetch(string)).bytes();
        const sources = {
          string,
          URL: new URL(string, location),
          ArrayBuffer: bytes.buffer,
          Uint8Array: bytes,
          Module: await WebAssembly.compile(bytes),
        };
        return increment((await openRows({ wasm: sources[kind] })).rows);
      },
      [kind, `${WASM}?elsewhere`],
    );
    assert.equal(count, 1);
  });
}

originTest("a wasm option that is not the engine does not spoil the next open", async (newTab) => {
  await (
    await newTab()
  ).run(async ({ openRows, outcome, expect }) => {
    const emptyModule = Uint8Array.of(0, 0x61, 0x73, 0x6d, 1, 0, 0, 0);
    expect(await outcome(openRows({ wasm: emptyModule }))).to.equal("LoadFailed");
    expect(await outcome(openRows())).to.equal("resolved");
  });
});

originTest("a trap rejects the calls under way, and the next call starts a new engine", async (newTab) => {
  await (
    await newTab()
  ).run(async (kit) => {
    const { open, openRows, deleteDatabase, increment, follow, trapOnce, outcome, until, expect, COUNTER } =
      kit;
    const [{ rows }, neighbour] = [await openRows(), await open("neighbour")];
    const live = follow(rows.query());
    for (let n = 1; n <= 3; n++) {
      expect(await increment(rows)).to.equal(n);
      await until(() => live.error ?? live.rows?.[0]?.n === n);
      trapOnce(Date, "now");
      const calls = [increment(rows), increment(rows), rows.query().count()];
      expect(await Promise.all(calls.map(outcome))).to.deep.equal(calls.map(() => "OutcomeUnknown"));
      expect(await neighbour.listTables()).to.deep.equal([]);
      expect((await rows.get(COUNTER)).n).to.equal(n);
    }
    expect(live.error).to.equal(undefined);
    // No engine that trapped may have left a connection open.
    await deleteDatabase("test", { onBlocked: () => (live.error = "blocked") });
    expect(live.error).not.to.equal("blocked");
  });
});

originTest("a trap after the commit was sent leaves the write there once", async (newTab) => {
  await (
    await newTab()
  ).run(async ({ openRows, increment, intercept, trapOnce, outcome, expect }) => {
    const { rows } = await openRows();
    const restore = intercept(IDBTransaction.prototype, "commit", (proceed, { mode }) => {
      if (mode === "readwrite") trapOnce(Performance.prototype, "now");
      return proceed();
    });
    expect(await outcome(increment(rows))).to.equal("OutcomeUnknown");
    restore();
    expect(await increment(rows)).to.equal(2);
  });
});

originTest("a transaction that a trap interrupts writes nothing", async (newTab) => {
  await (
    await newTab()
  ).run(async ({ openRows, increment, trapOnce, outcome, expect }) => {
    const { rows } = await openRows();
    const transaction = rows.transaction(1, async (tx) => {
      await tx.put({ group: 1, id: 0 });
      trapOnce(Date, "now");
      await outcome(increment(rows));
      await tx.put({ group: 1, id: 1 });
    });
    expect(await outcome(transaction)).to.be.oneOf(["TransactionEnded", "OutcomeUnknown"]);
    expect(await rows.query().count()).to.equal(0);
  });
});

originTest("a database in memory says that it was lost in a trap", async (newTab) => {
  const { run } = await newTab();
  await run(async ({ openRows, trapOnce, outcome, expect, COUNTER }) => {
    const { rows } = await openRows({ storage: "memory" });
    trapOnce(Date, "now");
    expect(await outcome(rows.put(COUNTER))).to.equal("OutcomeUnknown");
    expect(await outcome(rows.get(COUNTER))).to.equal("Closed");
  });
});
