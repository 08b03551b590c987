import type { QueryOptions, Row, Value } from "tabletide";
import { useQuery } from "tabletide/react";

import { type Job, typeOf } from "./support.js";
import { db, jobs, key } from "./tables.js";

type Titled = { team: string; id: number; title: string };

typeOf(await jobs.get(key, { select: ["title"] })).is<Titled | undefined>();
typeOf(await jobs.get(key, { select: [] })).is<{ team: string; id: number } | undefined>();
typeOf(await jobs.get(key, { select: ["title", "due"] })).is<
  { team: string; id: number; title: string; due?: Date } | undefined
>();
typeOf(await jobs.get(key, { timeRange: { end: 5 } })).is<Job | undefined>();
typeOf((await jobs.getWithMeta(key, { select: ["title"] }))?.row).is<Titled | undefined>();
typeOf(await jobs.getMany([key], { select: ["title"] })).is<(Titled | undefined)[]>();
typeOf(await jobs.transaction("north", (tx) => tx.query({ select: ["title"] }).toArray())).is<Titled[]>();
// @ts-expect-error The column is unknown.
await jobs.get(key, { select: ["state"] });
// @ts-expect-error The column is unknown.
jobs.query({ select: ["title", "state"] });
// @ts-expect-error The column was not selected.
(await jobs.get(key, { select: ["title"] }))?.status;
// @ts-expect-error Putting it would lose the other columns.
await jobs.putMany(await jobs.query({ select: ["title"] }).toArray());

// The filter and the order see the whole row.
const query = jobs.query({ where: { status: "open" }, orderBy: { due: "desc" }, select: ["title"] });
typeOf(await query.toArray()).is<Titled[]>();
typeOf((await query.page()).rows).is<Titled[]>();
for await (const row of query) typeOf(row).is<Titled>();
query.watch((rows) => typeOf(rows).is<Titled[]>());
query.subscribe((rows) => typeOf(rows).is<Titled[] | undefined>());

const state = useQuery(() => jobs.query({ select: ["title"] }), []);
if (state.status === "ready") typeOf(state.rows).is<Titled[]>();
typeOf(useQuery(() => jobs.query({ limit: 1 }), []).rows).is<Job[] | undefined>();

const found = await jobs.search({
  select: ["title"],
  aggregations: { whole: { topRows: {} }, narrow: { topRows: { select: ["status"] } } },
});
typeOf(found.hits[0].row).is<Titled>();
typeOf(found.aggregations!.whole).is<Job[]>();
typeOf(found.aggregations!.narrow).is<{ team: string; id: number; status: "open" | "done" }[]>();
typeOf((await jobs.search()).hits[0].row).is<Job>();
typeOf(await jobs.parallelScan({ parts: 2, select: ["title"] })).is<AsyncIterable<Titled>[]>();
// @ts-expect-error The column is unknown.
await jobs.search({ select: ["state"] });

// A list that is made at run time may lack any of its columns.
type Perhaps = { team: string; id: number; title?: string; status?: "open" | "done" };
declare const chosen: ("title" | "status")[];
typeOf(await jobs.query({ select: chosen }).toArray()).is<Perhaps[]>();
typeOf(await jobs.query({ select: [chosen[0]] }).toArray()).is<Perhaps[]>();
declare const options: QueryOptions<Job>;
typeOf((await jobs.query(options).toArray())[0].title).is<string | undefined>();

// Where the key is not named, any column that could be in it may be there.
const [loose] = await db
  .table("keyUnnamed")
  .query({ select: ["title"] })
  .toArray();
typeOf(loose.title).is<string>();
typeOf(loose.team).is<string | undefined>();
await db.table("keyUnnamed").delete(loose);
// @ts-expect-error It was not selected, and a date cannot be in a key.
loose.due;

const [tagged] = await db
  .table("plain")
  .query({ select: ["tag"] })
  .toArray();
typeOf(tagged.seq).is<number>();
typeOf(tagged.tag).is<Value | undefined>();
// @ts-expect-error The column was not selected.
tagged.other;
typeOf(await db.table("any").get(key, { select: ["tag"] })).is<Row | undefined>();
