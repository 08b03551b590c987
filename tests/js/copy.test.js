// `tabletide copy`, between servers and Azurite on loopback. docs/azure.md is the contract.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { after, test } from "node:test";

import { startAzurite } from "../../pkg-scripts/azurite.js";
import { Server } from "../../pkg-scripts/server.js";
import { account, copier, numbered, proxy } from "./azure/copying.js";
import { at, times, typed } from "./azure/wire.js";

const peers = await Promise.all([new Server(["--dev"]).start(), new Server().start(), startAzurite()]);
after(() => Promise.all(peers.map((peer) => peer.remove())));
const [source, target, azurite] = peers.map((peer) => account(peer.url, peer.owner ?? peers[0].owner));

/** Runs `body` with the command, and the name of a table that the source has with these entities. */
let tables = 0;
function copyTest(name, entities, body) {
  test(name, { timeout: 60_000 }, async (t) => {
    const table = `Copy${++tables}`;
    await source.fill(table, entities);
    await body(copier(t, [source, target]), table, t);
  });
}
const same = async (to, table) => assert.deepEqual(await to.dump(table), await source.dump(table));

const VALUES = {
  text: 'é"\\\r\n😀 {x} HTTP/1.1 500',
  empty: "",
  digits: "12",
  flag: false,
  int: -(2 ** 31),
  half: 0.1,
  ...typed("whole", "Double", 3),
  ...typed("huge", "Double", 1e300),
  ...typed("nan", "Double", "NaN"),
  ...typed("low", "Double", "-Infinity"),
  ...typed("long", "Int64", "9223372036854775807"),
  ...typed("time", "DateTime", "2020-01-02T03:04:05.1234567Z"),
  ...typed("guid", "Guid", "c9da6455-213d-42c9-9a79-3e9149a57833"),
  ...typed("bytes", "Binary", "AP8+Pw=="),
};
const ODD = ["", " ", "'", "a''b", "%", "%27", "a+b c", "&=;", "(),", "..", '"', "ü😀"];
// An entity that is alone in its partition is written by itself, and others in batches.
const SHAPES = {
  "every type": ["a", "a", "b"].map((PartitionKey, n) => ({ PartitionKey, RowKey: `${n}`, ...VALUES })),
  "odd keys, alone": ODD.map((key) => ({ PartitionKey: key, RowKey: key })),
  "odd keys, in batches": ODD.flatMap((key) => ["r", key].map((RowKey) => ({ PartitionKey: key, RowKey }))),
  "several pages": numbered(1050, 350),
};
for (const [name, entities] of Object.entries(SHAPES)) {
  copyTest(`${name}: to another server`, entities, async ({ copy }, table) => {
    assert.equal(
      await copy(source.text, target.text, "--table", table),
      `${table}: ${entities.length} entities\n`,
    );
    await same(target, table);
  });
  copyTest(`${name}: to Azurite and back`, entities, async ({ copy }, table) => {
    await copy(source.text, azurite.text, "--table", table);
    await copy(azurite.text, target.text, "--table", table);
    await same(target, table);
  });
}

copyTest(
  "many partitions, and entities too large for one batch",
  numbered(1100, 1),
  async ({ copy }, table) => {
    const bulk = Object.fromEntries(times(15, (n) => [`c${n}`, "語".repeat(32768)]));
    for (const n of "1234") await source.send("PUT", at(table, "big", n), bulk);
    await copy(source.text, target.text, "--table", table);
    await same(target, table);
  },
);

copyTest(
  "entities with the same keys are replaced, and others kept",
  numbered(2),
  async ({ copy, state }, table) => {
    const [[first], other] = [numbered(1), { PartitionKey: "z", RowKey: "z" }];
    await target.fill(table, [{ ...first, n: -1, stale: true }, other]);
    await copy(source.text, target.text, "--table", table);
    assert.deepEqual(await target.dump(table), [...(await source.dump(table)), other]);
    assert.equal(existsSync(state), false);
  },
);

test("without --table all are copied, over pages of names", async (t) => {
  const [from, to] = await Promise.all(times(2, () => new Server(["--dev"]).start()));
  t.after(() => Promise.all([from.remove(), to.remove()]));
  const [a, b] = [from, to].map(({ url, owner }) => account(url, owner));
  const names = times(7, (n) => `All${n}`);
  for (const [count, name] of names.entries()) await a.fill(name, numbered(count));
  const paged = await proxy(t, a, (request) => {
    if (request.url.includes("/Tables")) request.url += `${request.url.includes("?") ? "&" : "?"}$top=3`;
  });
  const { status, stdout } = await copier(t, [a]).start([], {
    TABLETIDE_FROM: paged.text,
    TABLETIDE_TO: b.text,
  }).ended;
  assert.deepEqual(
    [status, stdout.trim().split("\n").sort()],
    [0, names.map((name, n) => `${name}: ${n} entities`)],
  );
  for (const name of names) assert.deepEqual(await b.dump(name), await a.dump(name));
});

copyTest("an endpoint may be pasted in any of its forms", numbered(3), async ({ copy }, table) => {
  const forms = (peer) => {
    const [{ url, owner }, wide, narrow] = [peer, peer.sas(), peer.sas(table)];
    return [
      `${url}?${wide}`,
      `${url}/?${wide}\n`,
      `${url}?${narrow}`,
      `${url}/${table}?${narrow}`,
      `"${peer.text};"`,
      `TableEndpoint=${url}/;SharedAccessSignature=${wide}`,
      `SharedAccessSignature=?${narrow};TableEndpoint=${url}/${table}`,
      `DefaultEndpointsProtocol=http; accountname=${owner.account}; accountkey=${owner.key}; tableendpoint=${url};`,
    ];
  };
  for (const [n, from] of forms(source).entries()) {
    await source.send("PUT", at(table), { n });
    await copy(from, forms(target)[n], ...(from.includes("tn=") ? [] : ["--table", table]));
    await same(target, table);
  }
});

copyTest("busy answers and lost connections are tried again", numbered(150), async ({ copy }, table, t) => {
  const flaky = (peer) => {
    const seen = new Map();
    return proxy(t, peer, ({ url }, body) => {
      seen.set(url + body, (seen.get(url + body) ?? 0) + 1);
      return { 1: 503, 2: body.includes("changeset") && "cut" }[seen.get(url + body)];
    });
  };
  const [from, to] = [await flaky(source), await flaky(target)];
  await copy(from.text, to.text, "--table", table);
  assert.deepEqual([from.requests.length, to.requests.length], [2, 2 + 2 * 3]);
  await same(target, table);
});

copyTest("--parallel bounds the writes under way", numbered(40, 1), async ({ copy }, table, t) => {
  const waiting = [];
  let most = 0;
  const to = await proxy(t, target, ({ method }) => {
    if (method !== "PUT") return;
    const held = new Promise((pass) => waiting.push(pass));
    most = Math.max(most, waiting.length);
    // The pause gives a fifth write the time to show up.
    if (waiting.length === 4) setTimeout(() => waiting.splice(0).forEach((pass) => pass()), 10);
    return held;
  });
  await copy(source.text, to.text, "--table", table, "--parallel", "4");
  assert.equal(most, 4);
});

copyTest(
  "after its attempts it stops, and the same command goes on",
  numbered(2500),
  async ({ copy, fail, state }, table, t) => {
    let isDown = true;
    const to = await proxy(t, target, (_, body) => isDown && body.includes("RowKey='01500'") && 503);
    const command = [`${source.url}?${source.sas()}`, to.text, "--table", table, "--attempts", "2"];
    assert.match(await fail(...command), new RegExp(`goes on[^]*${table}[^]*503`));
    assert.equal(to.requests.filter((body) => body.includes("RowKey='01500'")).length, 2);
    assert.equal(JSON.parse(readFileSync(state)).tables[table].copied, 1000);
    assert.match(await fail(source.text, target.text, "--table", table), /unfinished copy/);
    [isDown, to.requests.length] = [false, 0];
    assert.equal(await copy(...command), `${table}: 2500 entities\n`);
    assert.ok(!to.requests.some((body) => body.includes("RowKey='00999'")));
    await same(target, table);
  },
);

copyTest(
  "after a kill the same command goes on",
  numbered(2500),
  async ({ copy, start, state }, table, t) => {
    let running;
    const to = await proxy(t, target, async (_, body) => {
      // Progress is noted twice a second, so the first page must take longer than that.
      if (running && body.includes("RowKey='00000'")) await new Promise((pass) => setTimeout(pass, 600));
      if (running && body.includes("RowKey='01500'")) return running.child.kill("SIGKILL") && "cut";
    });
    running = start(["--from", source.text, "--to", to.text, "--table", table]);
    const { signal, stderr } = await running.ended;
    assert.deepEqual([signal, existsSync(state)], ["SIGKILL", true]);
    assert.match(stderr, /1000 entities so far/);
    [running, to.requests.length] = [undefined, 0];
    assert.equal(await copy(source.text, to.text, "--table", table), `${table}: 2500 entities\n`);
    assert.ok(!to.requests.some((body) => body.includes("RowKey='00999'")));
    assert.equal(existsSync(state), false);
    await same(target, table);
  },
);

copyTest("an error says what is wrong", numbered(3), async ({ fail, state }, table, t) => {
  const dead = await proxy(t, target, () => "cut");
  const wrongKey = target.text.replace(target.owner.key, source.owner.key);
  for (const [from, to, expected, name = table] of [
    ["nonsense", target.text, /--from[^]*connection string/],
    [source.url, target.text, /--from[^]*needs a SAS/],
    [source.text, `TableEndpoint=${target.url}`, /--to[^]*AccountKey/],
    [source.text, `${target.text}!`, /--to[^]*key/],
    [source.text, `${source.url}?${source.sas()}`, /same account/],
    [source.text, target.text, /Missing[^]*TableNotFound/, "Missing"],
    [source.text, wrongKey, /AuthenticationFailed/],
    [`${source.url}?${target.sas()}`, target.text, /cannot read[^]*AuthenticationFailed/],
    [source.text, `${target.url}?${target.sas(table)}`, /cannot write[^]*TableNotFound/],
    [source.text, `${dead.url}?${target.sas()}`, /cannot be reached/],
  ]) {
    assert.match(await fail(from, to, "--table", name, "--attempts", "1"), expected);
  }
  writeFileSync(state, "precious");
  assert.match(await fail(source.text, target.text, "--table", table), /not the state of a copy/);
  assert.equal(readFileSync(state, "utf8"), "precious");
});

copyTest("an empty table that cannot be created is a failure", [], async ({ fail }, table) => {
  const wrongKey = target.text.replace(target.owner.key, source.owner.key);
  assert.match(await fail(source.text, wrongKey, "--table", table), /AuthenticationFailed/);
});

copyTest(
  "a batch that the destination does not confirm is a failure",
  numbered(3),
  async ({ fail }, table, t) => {
    // As a sign-in page in front of the server answers.
    const to = await proxy(t, target, () => 200);
    assert.match(await fail(source.text, to.text, "--table", table), new RegExp(table));
  },
);

copyTest("a SAS in TableEndpoint is not shown", numbered(1), async ({ fail }, table, t) => {
  const [dead, token] = [await proxy(t, target, () => "cut"), target.sas()];
  const to = `TableEndpoint=${dead.url}?${token};SharedAccessSignature=${token}`;
  assert.match(await fail(source.text, to, "--table", table, "--attempts", "1"), /cannot/);
});

copyTest("an endpoint that lacks its flag is not shown", [], async ({ start }) => {
  assert.notEqual((await start(["--from", source.text, target.text]).ended).status, 0);
});
