// The native server through the Node SDKs of Azure and Tablestore.

import { AzureNamedKeyCredential, TableClient, odata } from "@azure/data-tables";

import { cells, clientOf, plain } from "../../tests/js/tablestore/client.js";
import { check } from "../page/data.js";
import { drain } from "../page/wide/timebox.js";
import { onFilledServer } from "./filled.js";

const MARK = { mark: 1.5 };
const entityOf = ({ p, r, ...columns }) => ({ partitionKey: p, rowKey: r, ...columns });

function fromEntity({ partitionKey, rowKey, ...columns }) {
  for (const name of ["etag", "timestamp", "odata.metadata"]) delete columns[name];
  return { p: partitionKey, r: rowKey, ...columns };
}

/** Each gives the same calls on the table `rows`. `pages` reads it all, or between two keys of a partition. */
const clients = {
  azure({ url, owner }) {
    const credential = new AzureNamedKeyCredential(owner.account, owner.key);
    const table = new TableClient(url, "rows", credential, { allowInsecureConnection: true });
    return {
      get: async ({ p, r }) => fromEntity(await table.getEntity(p, r)),
      put: (row) => table.upsertEntity(entityOf(row), "Replace"),
      merge: (row) => table.updateEntity(entityOf(row), "Merge"),
      delete: ({ p, r }) => table.deleteEntity(p, r),
      batch: (rows) => table.submitTransaction(rows.map((row) => ["upsert", entityOf(row), "Replace"])),
      async *pages(from, to) {
        const filter = from && odata`PartitionKey eq ${from.p} and RowKey ge ${from.r} and RowKey le ${to.r}`;
        for await (const page of table.listEntities({ queryOptions: { filter } }).byPage())
          yield page.map(fromEntity);
      },
    };
  },
  tablestore(server) {
    const table = clientOf(server).table("rows", ["p", "r"]);
    const numbers = (row) =>
      Object.fromEntries(
        Object.entries(row).map(([name, it]) => [name, typeof it === "bigint" ? Number(it) : it]),
      );
    return {
      get: async (key) => numbers(await table.get(key)),
      put: (row) => table.put(row),
      merge: ({ p, r, ...columns }) => table.update({ p, r }, [{ PUT: cells(columns) }]),
      delete: (key) => table.delete(key),
      batch: (rows) => table.fill(rows),
      async *pages(from, last) {
        const to = last && { ...last, r: `${last.r}\0` };
        do {
          const { rows, nextStartPrimaryKey: primaryKey } = await table.scan({ from, to });
          yield rows.map((row) => numbers(plain(row)));
          from = plain({ primaryKey });
        } while (from);
      },
    };
  },
};

/** @param {(client: object, key: object, row: object) => Promise<unknown>} write @param {object | null} changes */
function writeOne(write, changes) {
  return async ({ client, pick, keyOf, rowOf, written }, time) => {
    const id = pick();
    await time(() => write(client, keyOf(id), rowOf(id)));
    await written([id], changes);
  };
}

/** @returns {number[]} Up to 100 neighbours in one partition. */
const neighbours = ({ pickRange, shape }) => pickRange().ids.slice(0, shape.partitionRows);

/** @type {Record<string, import("../page/wide/timebox.js").Operation>} */
const operations = {
  async get({ client, keyOf, pick, expect }, time) {
    const id = pick();
    expect([await time(() => client.get(keyOf(id)))], [id]);
  },
  async "range of 100"(subject, time) {
    const [ids, found] = [neighbours(subject), []];
    const pages = subject.client.pages(subject.keyOf(ids[0]), subject.keyOf(ids.at(-1)));
    await time(() => drain(pages, (page) => found.push(...page)));
    subject.expect(found, ids);
  },
  async "iterate, a row"({ client, rows }, time) {
    const read = await time(() => drain(client.pages(), (page) => page.length));
    check(!read.ended || read.rows === rows, "the number of rows");
    return read.rows;
  },
  put: writeOne((client, _, row) => client.put({ ...row, ...MARK }), MARK),
  merge: writeOne((client, key) => client.merge({ ...key, ...MARK }), MARK),
  delete: writeOne((client, key) => client.delete(key), null),
  async "batch of 100"(subject, time) {
    const ids = neighbours(subject);
    await time(() => subject.client.batch(ids.map((id) => ({ ...subject.rowOf(id), ...MARK }))));
    await subject.written(ids, MARK);
  },
};

/** @type {Record<string, import("./index.js").Interface>} */
export const protocols = {
  azure: onFilledServer(operations, (server) => ({ client: clients.azure(server) })),
  tablestore: onFilledServer(operations, (server) => ({ client: clients.tablestore(server) })),
};
