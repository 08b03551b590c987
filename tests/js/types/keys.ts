import {
  type Database,
  type KeyOf,
  type Row,
  type RowOf,
  type Table,
  type TableOf,
  type Value,
  connect,
  defineTable,
  open,
} from "tabletide";

import { type Job, type Note, typeOf } from "./support.js";
import { db, jobs, key, tables } from "./tables.js";

declare const job: Job;
type JobKey = { team: string; id: number };

// Declarations

// @ts-expect-error A named key column is not declared.
defineTable<Job, "team" | "id">({ key: { team: "string" } });
// @ts-expect-error A declared key column is not named.
defineTable<Job, "team">({ key: { team: "string", id: "integer" } });
// @ts-expect-error The named column is unknown.
defineTable<Job, "crew">({ key: { crew: "string" } });
// @ts-expect-error The key's type is not the column's.
defineTable<Job>({ key: { team: "integer" } });
// @ts-expect-error A date cannot be in a key.
defineTable<Job>({ key: { due: "integer" } });
// @ts-expect-error The automatic column is not declared so.
defineTable<Note, "user" | "seq", "seq">({ key: { user: "string", seq: "integer" } });
// @ts-expect-error The index's column is unknown.
defineTable<Job, "team">({ key: { team: "string" }, indexes: { byState: { key: ["state"] } } });
// @ts-expect-error There is no such key type.
defineTable({ key: { id: "uuid" } });

// Keys

typeOf(await jobs.get(key)).is<Job | undefined>();
typeOf(await jobs.getMany([key, job, { ...key, status: "open" }])).is<(Job | undefined)[]>();
typeOf((await jobs.put(job)).key).is<JobKey>();
typeOf((await jobs.putMany([job], { results: true }))[0].key).is<JobKey>();
typeOf((await jobs.batch([{ delete: key }]))[0].key).is<JobKey>();
for await (const record of jobs.tunnel("feed")) {
  typeOf(record.key).is<JobKey>();
  const { cells, remove, removeVersions } = record;
  await jobs.update(record.key, { cells, remove, removeVersions });
}
// @ts-expect-error A key column is missing.
await jobs.get({ team: "north" });
// @ts-expect-error A key column has the wrong type.
await jobs.get({ team: "north", id: "1" });
// @ts-expect-error A key column is missing.
await jobs.getMany([key, { id: 1 }]);
// @ts-expect-error A key column is missing.
await jobs.delete({ team: "north" });
// @ts-expect-error A key column is missing.
await jobs.merge({ team: "north", status: "done" });
// @ts-expect-error A key column is missing.
await jobs.batch([{ update: { id: 1 }, set: { status: "done" } }]);
// @ts-expect-error A key column is missing.
await jobs.transaction("north", (tx) => tx.get({ team: "north" }));
// @ts-expect-error No key column is binary.
await jobs.transaction(new Uint8Array(1), () => undefined);
// @ts-expect-error Even a key whose columns are not named has their types.
await db.table("keyUnnamed").get({ team: 1 });

// Changes

const { values } = await jobs.update(key, { increment: { visits: 1, bytes: 1n }, remove: ["due"] });
typeOf(values?.visits).is<number | undefined>();
typeOf(values?.bytes).is<bigint | undefined>();
await jobs.update(key, { cells: [{ column: "due", value: new Date(), version: 1 }] });
// @ts-expect-error An update cannot change the key.
await jobs.update(key, { set: { id: 2 } });
// @ts-expect-error An update cannot change the key.
await jobs.update(key, { increment: { id: 1 } });
// @ts-expect-error A string is no counter.
await jobs.update(key, { increment: { title: 1 } });
// @ts-expect-error The column is unknown.
await jobs.update(key, { remove: ["state"] });
// @ts-expect-error The value is another column's.
await jobs.update(key, { cells: [{ column: "due", value: "open", version: 1 }] });

// History

typeOf((await jobs.history(key, "status"))[0].value).is<"open" | "done">();
typeOf((await jobs.history(key, "due"))[0].value).is<Date>();
typeOf((await db.table("any").history(key, "due"))[0].value).is<Value>();
// @ts-expect-error The column is unknown.
await jobs.history(key, "state");
// @ts-expect-error A key column has no versions.
await jobs.history(key, "team");

// Automatic keys

const notes = db.table("notes");
const note = { user: "ann", text: "Hello" };
typeOf((await notes.put(note)).key).is<{ user: string; seq: number }>();
await notes.insert({ ...note, seq: 5 });
await notes.merge({ user: "ann" });
await notes.putMany([note]);
await notes.transaction("ann", (tx) => tx.batch([{ put: note }, { insert: note }, { merge: note }]));
typeOf(await notes.query().toArray()).is<Note[]>();
// @ts-expect-error Only writes of rows may leave it out.
await notes.get({ user: "ann" });
// @ts-expect-error Only writes of rows may leave it out.
await notes.update({ user: "ann" }, { set: { text: "Bye" } });
// @ts-expect-error Other columns are still required.
await notes.put({ user: "ann" });

const drafts = db.table<{ user: string; seq?: number }, "user" | "seq">("drafts");
await drafts.put({ user: "ann" });
typeOf((await drafts.query().toArray())[0].seq).is<number>();
// @ts-expect-error An optional key column is still needed to read.
await drafts.get({ user: "ann" });

// Plain declarations

const inline = await open("plain", { tables: { files: { key: { hash: "binary", part: "integer" } } } });
const [file] = await inline.table("files").query().toArray();
typeOf(file.hash).is<Uint8Array>();
typeOf(file.part).is<number | bigint>();
typeOf(file.other).is<Value | undefined>();
await inline.table("files").put({ ...file, size: 1 });
// @ts-expect-error A key column is missing.
await inline.table("files").put({ hash: file.hash });
// @ts-expect-error A key column has the wrong type.
await inline.table("files").get({ hash: "ab", part: 1 });

const plain = db.table("plain");
typeOf((await plain.put({ user: "ann", tag: "a" })).key).is<{ user: string; seq: number }>();
await plain.update({ user: "ann", seq: 1 }, { set: { tag: "b" }, increment: { n: 1 }, remove: ["x"] });
// @ts-expect-error The partition key is missing.
await plain.put({ tag: "a" });

const created = await db.createTable("created", { key: { id: "string" } });
// @ts-expect-error A key column has the wrong type.
await created.get({ id: 1 });

const remote = await connect("http://127.0.0.1:10002/devstoreaccount1", { token: "", tables });
typeOf(remote.table("jobs")).is<typeof jobs>();
await (await open("undeclared")).table("any").get({ whatever: 1 });

// Naming the types

typeOf(jobs).is<TableOf<typeof tables.jobs>>();
typeOf(jobs).is<Table<Job, "team" | "id">>();
typeOf(job).is<RowOf<typeof tables.jobs>>();
typeOf(key).is<KeyOf<typeof tables.jobs>>();
jobs satisfies Table<Job>;
plain satisfies Table<Row>;
db satisfies Database;

export async function copy<R>(from: Table<R>, to: Table<R>): Promise<void> {
  await to.putMany(await from.query().toArray());
}
await copy(jobs, db.table("keyUnnamed"));

// Rows that say nothing, and rows of several kinds

const anything = db.table<any>("anything");
await anything.update({ id: 1 }, { set: { a: 1 }, increment: { n: 1 } }, { if: { a: { gt: 0 } } });
await anything.query({ where: { a: 1 }, select: ["a"] }).toArray();

type Entry = { order: string; seq: number } & (
  { kind: "item"; price: number } | { kind: "note"; text: string }
);
const entries = db.table<Entry, "order" | "seq", "seq">("entries");
await entries.put({ order: "o1", kind: "item", price: 1 });
const [entry] = await entries.query({ where: { kind: "note" } }).toArray();
if (entry.kind === "note") typeOf(entry.text).is<string>();
// @ts-expect-error The column is the other kind's.
await entries.put({ order: "o1", kind: "item", text: "Hello" });
