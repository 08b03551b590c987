// Bodies that no client of ours would send. Each test ends by asking the same server for a row.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createConnection } from "node:net";
import { describe, test } from "node:test";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";

import { NO_CALLS, post, stage, timeout, until, watch } from "../access/support.js";
import { MIB, all, random, row, times } from "../behaviour/support.js";
import { exchange, record, peakMib } from "./support.js";

const ROUTES = ["call", "sync", "wait"];
const GZIP = { "content-encoding": "gzip" };

/** Runs `body` with a way to post, and then checks that the server is unharmed. */
const survives = (name, body) =>
  test(name, async (t) => {
    const scene = await stage(t);
    const token = await scene.sign({ table: "jobs", permissions: "raud", partition: "a" });
    const witness = row(1, { p: "witness" });
    await scene.jobs.put(witness);
    const send = async (options) => {
      const response = await post(scene.server, token, options);
      return `${response.status} ${await response.text()}`;
    };
    await body({ ...scene, t, token, send });
    assert.deepEqual(await scene.jobs.get(witness), witness);
    assert.doesNotMatch(scene.server.log, /panicked|ERROR/);
    await until(async () => (await scene.metric("request_memory_bytes")) < MIB);
  });

/** A real body for each route. */
async function samples({ t, jobs, token, device, metric }) {
  const { table, sync } = await device();
  const operations = [
    { put: row(1, { v: [{ a: new Date(0) }] }) },
    { update: row(1), increment: { n: 1 }, if: { n: { exists: false } } },
  ];
  await table.batch(operations);
  const wait = await record(
    t,
    async () => {
      const { stop } = watch(jobs.query({ where: { p: "a" } }));
      await until(() => metric("waiting_clients"));
      stop();
    },
    "wait",
  );
  return [
    ["call", await record(t, () => jobs.batch(operations))],
    [
      "call",
      await record(t, () =>
        all(jobs, { where: { $or: [{ id: { in: [1, 2] } }, { v: /a+/ }] }, orderBy: "v", limit: 5 }),
      ),
    ],
    [
      "sync",
      await record(
        t,
        async () => {
          const running = sync(token);
          await running.run();
          running.stop();
        },
        "sync",
      ),
    ],
    ["wait", wait],
  ];
}

// The packed form of src/js/pack.ts, which itself refuses to nest deeply.
const bytes = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const string = (value) => bytes([0x80 + value.length], value);
const field = (name) => bytes([name.length], name);
const varint = (n) => (n < 128 ? [n] : [(n % 128) + 128, ...varint(Math.floor(n / 128))]);
const [ARRAY, OBJECT] = [11, 12];

/** `depth` arrays or objects, each of which has `prefix` and then the next. */
function nested(tag, depth, prefix, inner) {
  const step = 5 + prefix.length;
  const head = Buffer.alloc(depth * step);
  for (let at = 0; at < head.length; at += step) {
    head[at] = tag;
    head.writeUint32LE(head.length - at - 5 + inner.length, at + 1);
    head.set(prefix, at + 5);
  }
  return bytes(head, inner);
}

const wrap = (tag, ...parts) => nested(tag, 1, [], bytes(...parts));

function call(method, ...items) {
  const request = wrap(ARRAY, string(method), string("jobs"), ...items);
  return bytes([1, 0, 0, 0, 1, 1], varint(request.length), request, [0, 0, 0]);
}

describe("bad input", { timeout }, () => {
  survives("a body of another kind is 400", async ({ send }) => {
    for (const route of ROUTES) {
      for (const [body, message] of [
        ["", /version 1/],
        ['{"table":"jobs"}', /version 1/],
        [Uint8Array.of(2, 0, 0, 0), /version 1/],
        [bytes([1], Buffer.alloc(64, 255)), /malformed/],
        [bytes([1, 0, 0, 0], varint(2 ** 50)), /malformed/],
      ]) {
        assert.match(await send({ route, body }), new RegExp(`^400 InvalidArgument: .*${message.source}`));
      }
    }
  });

  survives("a body that is cut short, or goes on, is 400", async (scene) => {
    for (const [route, whole] of await samples(scene)) {
      for (const body of [...times(whole.length, (length) => whole.subarray(0, length)), bytes(whole, [0])]) {
        assert.match(await scene.send({ route, body }), /^400 InvalidArgument/);
      }
    }
  });

  survives("a damaged byte is never the server's error", async (scene) => {
    const next = random(4);
    // A damaged wait may be a valid one, and then takes its 25 seconds.
    for (const [route, whole] of (await samples(scene)).filter(([each]) => each !== "wait")) {
      for (let at = 0; at < whole.length; at++) {
        for (const byte of [0, 255, next(256)]) {
          const body = Buffer.from(whole).fill(byte, at, at + 1);
          assert.match(
            await scene.send({ route, body }),
            /^(200|4\d\d) /,
            `${route} ${body.toString("hex")}`,
          );
        }
      }
    }
  });

  survives("deep nesting is an error that says so", async ({ send }) => {
    const partition = bytes(field("p"), string("a"));
    const where = (depth) =>
      wrap(OBJECT, field("where"), nested(OBJECT, depth, field("$not"), wrap(OBJECT, partition)));
    const equal = (depth) =>
      wrap(OBJECT, field("where"), wrap(OBJECT, field("v"), nested(ARRAY, depth, [], [0])));
    for (const options of [where, equal]) {
      assert.doesNotMatch(await send({ body: call("count", options(2)) }), /^4|[a-z]{4}/);
      for (const depth of [100, 200_000]) {
        assert.match(await send({ body: call("count", options(depth)) }), /^(200|4\d\d) .*(nest|deep)/s);
      }
    }
  });

  survives("over 32 MiB is 413: declared, chunked or compressed", async ({ server, token, send }) => {
    const large = Buffer.alloc(32 * MIB + 1);
    assert.match(await send({ body: large }), /^413 .*32 MiB/);
    assert.match(await send({ body: large.subarray(1) }), /^400 /);
    assert.equal((await exchange(server, token, large, { "transfer-encoding": "chunked" })).status, 413);
    const body = gzipSync(Buffer.alloc(256 * MIB), { level: 1 });
    for (const route of ROUTES) {
      // Each by itself: the allocator may not yet have given back what the one before used.
      const before = peakMib(server);
      assert.match(await send({ route, body, headers: GZIP }), /^413 .*decompressed/);
      assert.ok(peakMib(server) - before < 128);
    }
  });

  survives("too many calls or keys in a small body are refused", async ({ send }) => {
    const calls = bytes([1, 0, 0, 0], varint(MIB), Buffer.alloc(5 * MIB));
    assert.match(await send({ body: calls }), /^400 .*4,096 calls/);
    assert.match(await send({ body: call("getMany", wrap(ARRAY, Buffer.alloc(MIB))) }), /^413 .*keys/);
  });

  test("millions of tiny items take no more memory than --request-memory allows", async (t) => {
    const { server, sign } = await stage(t, ["--request-memory", "64"]);
    const [token, before] = [await sign({ table: "jobs", permissions: "r" }), peakMib(server)];
    for (const [route, start, itemBytes] of [
      ["call", [1, 0, 0, 0], 5],
      ["wait", [1], 5],
    ]) {
      const count = Math.floor((12 * MIB) / itemBytes);
      const body = gzipSync(bytes(start, varint(count), Buffer.alloc(count * itemBytes)));
      const { status } = await post(server, token, { route, body, headers: GZIP });
      assert.ok([400, 413].includes(status), `${route}: ${status}`);
      const grown = peakMib(server) - before;
      assert.ok(grown < 96, `${body.length} bytes to ${route} took ${grown} MiB`);
    }
  });

  survives("broken gzip and other encodings are 400", async ({ send }) => {
    const packed = gzipSync(NO_CALLS);
    assert.match(await send({ body: packed, headers: GZIP }), /^200 /);
    for (const body of [NO_CALLS, packed.subarray(0, -5), Buffer.from(packed).fill(0, packed.length - 8)]) {
      assert.match(await send({ body, headers: GZIP }), /^400 .*gzip/);
    }
    assert.match(await send({ headers: { "content-encoding": "br" } }), /^400 .*Content-Encoding/);
  });

  survives("broken HTTP is a 4xx", async ({ server, token }) => {
    const { port, pathname } = new URL(server.url);
    const head = `POST ${pathname}/$tabletide/call HTTP/1.1\r\nhost: a\r\nconnection: close\r\nauthorization: Bearer ${token}\r\n`;
    for (const request of [
      "hello\r\n\r\n",
      `${head}content-length: -1\r\n\r\n`,
      `${head}transfer-encoding: chunked\r\n\r\nzz\r\n`,
      `${head}${"a: b\r\n".repeat(500)}\r\n`,
    ]) {
      const socket = createConnection(port, "127.0.0.1");
      socket.write(request);
      assert.match(await text(socket), /^HTTP\/1\.1 4\d\d /);
    }
    const leaving = createConnection(port, "127.0.0.1").end(`${head}content-length: 100\r\n\r\nhalf`);
    await once(leaving.resume(), "close");
  });

  survives("a URL with another account is named", async ({ server, token }) => {
    const response = await post({ url: new URL("/other", server.url) }, token);
    assert.deepEqual([response.status, /account/.test(await response.text())], [400, true]);
  });
});
