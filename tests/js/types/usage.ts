// Compiled, never run.

import { TabletideError, defineTable, open } from "tabletide";

interface Job {
  team: string;
  id: string;
  status: "open" | "done";
  due?: Date;
  visits?: number;
}

const db = await open("field-app", {
  tables: {
    jobs: defineTable<Job>({
      key: { team: "string", id: "string" },
      indexes: { byDue: { key: ["status", "due"] } },
    }),
    notes: { key: { user: "string", seq: "autoIncrement" } },
  },
});
const jobs = db.table("jobs");

const { key, etag } = await jobs.put({ team: "north", id: "j1", status: "open", due: new Date() });
await jobs.update(
  key,
  { set: { status: "done" }, increment: { visits: 1 }, remove: ["due"] },
  { ifMatch: etag, if: { status: "open" } },
);
await jobs.batch([{ merge: { ...key, visits: 0 } }, { delete: key, ifExists: true }]);
(await jobs.get(key)) satisfies Job | undefined;
(await jobs.transaction("north", async (tx) => (await tx.get(key))?.visits)) satisfies number | undefined;

const query = jobs.query({
  where: { status: "open", $or: [{ due: { lt: new Date() } }, { id: /^j/ }] },
  orderBy: "due",
  limit: 50,
});
(await query.toArray()) satisfies Job[];
for await (const job of query) job satisfies Job;
query.watch((rows) => rows satisfies Job[]) satisfies () => void;
for await (const record of await jobs.createTunnel("feed")) record.old satisfies Job | undefined;

declare const job: Job;
await db.batch([{ table: "jobs", put: job }]);
await db.table("notes").put({ user: "ann", tags: ["a"], place: { x: 1n } });
await db
  .table("notes")
  .query({ where: { user: "ann", $not: { seq: { gt: 1 } } } })
  .count();
await db.close().catch((error) => error instanceof TabletideError && error.code === "Closed");

// @ts-expect-error A required column is missing.
await jobs.put({ team: "north", id: "j1" });
// @ts-expect-error The status is not one of its values.
await jobs.merge({ ...key, status: "lost" });
// @ts-expect-error The column is unknown.
jobs.query({ where: { state: "open" } });
// @ts-expect-error The operand has the wrong type.
jobs.query({ where: { due: { lt: "today" } } });
// @ts-expect-error The operator is unknown.
jobs.query({ where: { visits: { above: 1 } } });
// @ts-expect-error The column is unknown.
jobs.query({ orderBy: "state" });
// @ts-expect-error The row may be missing.
(await jobs.get(key)).status;
// @ts-expect-error The key column is unknown.
defineTable<Job>({ key: { crew: "string" } });
// @ts-expect-error A Map cannot be stored.
await db.table("notes").put({ user: "ann", seen: new Map() });
// @ts-expect-error The option has no such value.
await open("field-app", { durability: "fast" });

const found = await jobs.search({
  query: {
    bool: { must: { match: { field: "status", text: "open" } }, mustNot: [{ exists: { field: "due" } }] },
  },
  aggregations: {
    byTeam: { groupByField: { field: "team", aggregations: { visits: { sum: { field: "visits" } } } } },
  },
});
found.hits[0].row satisfies Job;
found.aggregations?.byTeam[0].visits satisfies number | undefined;
// @ts-expect-error A match needs its text.
await jobs.search({ query: { match: { field: "status" } } });

(await db.sql<{ n: number }>`SELECT count(*) AS n FROM jobs WHERE team = ${"north"}`)[0].n satisfies number;
// @ts-expect-error Parameters come in an array.
await db.sql("SELECT ?", 1);
