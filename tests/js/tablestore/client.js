// The Node SDK with promises and plain values, and requests that it cannot make. An integer is a bigint.

import { createHash, createHmac } from "node:crypto";

import TableStore from "tablestore";
import compiled from "tablestore/lib/protocol/tablestore_compiled_proto.js";

export { TableStore };
export const messages = compiled.main.proto;
export const { INF_MIN, INF_MAX, PK_AUTO_INCR } = TableStore;

export const KEY = { p: "a", id: 1n };
export const row = (id, columns) => ({ p: "a", id: BigInt(id), ...columns });

const isRecord = (value) =>
  value?.constructor === Object && ![INF_MIN, INF_MAX, PK_AUTO_INCR].includes(value);
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value)]));

export function toSdk(value) {
  if (typeof value === "bigint") return TableStore.Long.fromString(String(value));
  if (Array.isArray(value)) return value.map(toSdk);
  return isRecord(value) ? mapValues(value, toSdk) : value;
}

export function fromSdk(value) {
  if (value instanceof Uint8Array) return Buffer.from(value);
  return typeof value === "object" ? BigInt(value.toString()) : value;
}

/** An object as the SDK's list of objects with one column each. */
export const cells = (object) => Object.entries(object).map(([name, value]) => ({ [name]: value }));

export const columnsOf = (attributes) =>
  Object.fromEntries((attributes ?? []).map((it) => [it.columnName, fromSdk(it.columnValue)]));

export const plain = ({ primaryKey, attributes }) =>
  primaryKey
    ? {
        ...Object.fromEntries(primaryKey.map((it) => [it.name, fromSdk(it.value)])),
        ...columnsOf(attributes),
      }
    : undefined;

/** Read, then write. */
export function units(answer) {
  const { read, write } = (answer.consumed ?? answer).capacityUnit;
  return [read, write];
}

export const expecting = (existence, filter = null) =>
  new TableStore.Condition(TableStore.RowExistenceExpectation[existence], filter);
export const IGNORE = expecting("IGNORE");

export function where(column, comparator, value, { passIfMissing = true, latestVersionOnly = true } = {}) {
  const type = TableStore.ComparatorType[comparator];
  return new TableStore.SingleColumnCondition(column, toSdk(value), type, passIfMissing, latestVersionOnly);
}

export function combined(operator, ...filters) {
  const filter = new TableStore.CompositeCondition(TableStore.LogicalOperator[operator]);
  filters.forEach((each) => filter.addSubCondition(each));
  return filter;
}

/** The status and the code with which a call fails. The SDK leaves the body undecoded in its message. */
export const failure = (promise) =>
  promise.then(
    () => "none",
    (error) => `${error.code} ${/OTS[A-Za-z]+?(?=[^A-Za-z])/.exec(error.message) ?? error.message}`,
  );
export const INVALID = "400 OTSParameterInvalid";
export const UNSUPPORTED = "400 OTSUnsupportOperation";

/** The body that the SDK would send. */
export function bodyOf(operation, params) {
  const message = TableStore.encoder.encode(operation, toSdk(params));
  return Buffer.from(message.constructor.encode(message).finish());
}

export const md5 = (bytes) => createHash("md5").update(bytes).digest("base64");
export const signedLines = (headers) =>
  Object.entries(headers)
    .filter(([name]) => name.startsWith("x-ots-"))
    .map(([name, value]) => `${name}:${value}\n`)
    .sort()
    .join("");

export function clientOf(server, { account, key } = server.owner) {
  const endpoint = new URL(server.url).origin;
  const options = {
    endpoint,
    accessKeyId: account,
    secretAccessKey: key,
    instancename: "local",
    maxRetries: 0,
  };
  const sdk = new TableStore.Client(options);
  const call = (operation, params = {}) =>
    new Promise((resolve, reject) =>
      sdk[operation](toSdk(params), (error, answer) => (error ? reject(error) : resolve(answer))),
    );

  /** `signed` replaces headers before the signature is made, and `tampered` after. */
  async function send(operation, body, { signed, tampered, method = "POST" } = {}) {
    const path = `/${operation[0].toUpperCase()}${operation.slice(1)}`;
    const headers = {
      "x-ots-accesskeyid": account,
      "x-ots-apiversion": "2015-12-31",
      "x-ots-contentmd5": md5(body),
      "x-ots-date": new Date().toISOString(),
      "x-ots-instancename": "local",
      ...signed,
    };
    const signature = createHmac("sha1", key).update(`${path}\nPOST\n\n${signedLines(headers)}`);
    Object.assign(headers, { "x-ots-signature": signature.digest("base64") }, tampered);
    const response = await fetch(endpoint + path, { method, headers, body });
    const bytes = Buffer.from(await response.arrayBuffer());
    const error = response.ok ? undefined : messages.Error.decode(bytes);
    const outcome = error ? `${response.status} ${error.code}` : "200";
    return { outcome, bytes, message: error?.message, headers: Object.fromEntries(response.headers) };
  }

  function table(tableName, keyNames = ["p", "id"]) {
    const keyOf = (row) => keyNames.map((name) => ({ [name]: row[name] }));
    const rest = (row) => cells(row).filter((cell) => !keyNames.includes(Object.keys(cell)[0]));
    const on = (operation, params) => call(operation, { tableName, ...params });
    const write = (operation, row, params) =>
      on(operation, { primaryKey: keyOf(row), condition: IGNORE, ...params });
    const bound = (given, end) => keyNames.map((name) => ({ [name]: given?.[name] ?? end }));
    const scan = ({ from, to, direction = "FORWARD", ...params } = {}) => {
      const [first, last] = direction === "FORWARD" ? [INF_MIN, INF_MAX] : [INF_MAX, INF_MIN];
      const ends = { inclusiveStartPrimaryKey: bound(from, first), exclusiveEndPrimaryKey: bound(to, last) };
      return on("getRange", { direction, ...ends, ...params });
    };
    const read = (key, params) => on("getRow", { primaryKey: keyOf(key), ...params });
    const change = (type, row, more) => ({
      type,
      primaryKey: keyOf(row),
      condition: IGNORE,
      attributeColumns: rest(row),
      ...more,
    });
    const batch = (rows, params) => call("batchWriteRow", { tables: [{ tableName, rows }], ...params });
    return {
      name: tableName,
      ...{ on, keyOf, read, scan, change, batch },
      put: (row, params) => write("putRow", row, { attributeColumns: rest(row), ...params }),
      update: (key, edits, params) => write("updateRow", key, { updateOfAttributeColumns: edits, ...params }),
      delete: (key, params) => write("deleteRow", key, params),
      get: async (key, params) => plain((await read(key, params)).row),
      rows: async (params) => (await scan(params)).rows.map(plain),
      ids: async (params) => (await scan(params)).rows.map((row) => Number(plain(row).id)),
      async fill(rows) {
        for (let at = 0; at < rows.length; at += 200) {
          await batch(rows.slice(at, at + 200).map((row) => change("PUT", row)));
        }
      },
    };
  }

  async function create(tableName, spec) {
    const params = creation(tableName, spec);
    await call("createTable", params);
    return table(
      tableName,
      params.tableMeta.primaryKey.map((column) => column.name),
    );
  }

  return { call, send, table, create };
}

export function creation(
  tableName,
  { key = { p: "STRING", id: "INTEGER" }, defined = {}, options, ...more } = {},
) {
  const keyColumn = ([name, type]) =>
    type === "AUTO_INCREMENT" ? { name, type: "INTEGER", option: type } : { name, type };
  const definedColumn = ([name, type]) => ({ name, type: TableStore.DefinedColumnType[`DCT_${type}`] });
  return {
    tableMeta: {
      tableName,
      primaryKey: Object.entries(key).map(keyColumn),
      definedColumn: Object.entries(defined).map(definedColumn),
    },
    reservedThroughput: { capacityUnit: { read: 0, write: 0 } },
    tableOptions: { timeToLive: -1, maxVersions: 1, ...options },
    ...more,
  };
}
