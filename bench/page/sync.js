// What each browser does in the sync benchmark, with either peer.

import { check, checkRows, rowOf, shuffled, timed } from "./data.js";

/**
 * @typedef {object} Replica
 * @property {(rows: object[]) => Promise<unknown>} putMany
 * @property {(row: object) => Promise<unknown>} put
 * @property {() => Promise<object[]>} all
 * @property {() => Promise<unknown>} pull
 * @property {() => Promise<unknown>} push
 * @property {(onRow: (row: object) => void) => void} goLive Calls back with changes to the partition "live".
 */

/** @type {Record<string, (name: string, server: { url: string, token?: string }) => Promise<Replica>>} */
const peers = {
  async tabletide(name, server) {
    const { open } = await import("/tabletide/browser.js");
    const db = await open(name, {
      tables: { rows: { key: { p: "string", r: "string" }, synced: Boolean(server) } },
    });
    const table = db.table("rows");
    const run = async () => {
      const sync = db.sync(server);
      await sync.run();
      sync.stop();
    };
    return {
      putMany: (rows) => table.putMany(rows),
      put: (row) => table.put(row),
      all: () => table.query().toArray(),
      pull: run,
      push: run,
      goLive(onRow) {
        db.sync(server);
        table.query({ where: { p: "live" }, reverse: true, limit: 1 }).watch((rows) => rows.forEach(onRow));
      },
    };
  },
  async pouchdb(name, server) {
    await import("/node_modules/pouchdb/dist/pouchdb.min.js");
    const db = new globalThis.PouchDB(name);
    const toDocument = (row) => ({ _id: `${row.p}:${row.r}`, ...row });
    const toRow = ({ doc }) => Object.fromEntries(Object.entries(doc).filter(([field]) => field[0] !== "_"));
    // Its default of 100 is several times slower.
    const options = { batch_size: 2000 };
    return {
      putMany: (rows) => db.bulkDocs(rows.map(toDocument)),
      put: (row) => db.put(toDocument(row)),
      all: async () => (await db.allDocs({ include_docs: true })).rows.map(toRow),
      pull: () => db.replicate.from(server.url, options),
      push: () => db.replicate.to(server.url, options),
      goLive(onRow) {
        db.sync(server.url, { live: true });
        db.changes({ live: true, since: "now", include_docs: true }).on("change", (it) => onRow(toRow(it)));
      },
    };
  },
};

/** @returns {number} The same in every browser on the machine. */
const now = () => performance.timeOrigin + performance.now();

/** @returns {Promise<number>} */
export async function localLoad(peer, _, size) {
  const [replica, rows] = [
    await peers[peer]("local"),
    Array.from(shuffled(size.rows, 1), (id) => rowOf(id, size)),
  ];
  const load = async () => {
    for (let at = 0; at < rows.length; at += 1000) await replica.putMany(rows.slice(at, at + 1000));
  };
  return (await timed(load))[0];
}

/** @returns {Promise<number>} */
export async function firstSync(peer, server, size) {
  const replica = await peers[peer]("first", server);
  const [milliseconds] = await timed(replica.pull);
  checkRows(await replica.all(), Array.from(shuffled(size.rows, 1)), size);
  return milliseconds;
}

/** @returns {Promise<number>} */
export async function flush(peer, server, size) {
  const replica = await peers[peer]("flush", server);
  await replica.pull();
  await Promise.all(Array.from(shuffled(size.rows, 2), (id) => replica.put(rowOf(id, size))));
  const [milliseconds] = await timed(replica.push);
  const witness = await peers[peer]("witness", server);
  await witness.pull();
  checkRows(await witness.all(), Array.from(shuffled(size.rows, 2)), size);
  return milliseconds;
}

let live;

/** Has `globalThis.heard` called with how long each of the other browser's writes took to arrive. @returns {Promise<void>} */
export async function goLive(peer, server) {
  live = await peers[peer]("live", server);
  live.goLive((row) => globalThis.heard?.(now() - row.sentAt));
}

/** @returns {Promise<void>} */
export async function ping(_, __, number) {
  check(live !== undefined, "not live");
  await live.put({ p: "live", r: String(number).padStart(6, "0"), sentAt: now() });
}
