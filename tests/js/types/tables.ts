import { defineTable, open } from "tabletide";

import type { Job, Note } from "./support.js";

export const tables = {
  jobs: defineTable<Job, "team" | "id">({ key: { team: "string", id: "integer" } }),
  keyUnnamed: defineTable<Job>({ key: { team: "string", id: "integer" } }),
  notes: defineTable<Note, "user" | "seq", "seq">({ key: { user: "string", seq: "autoIncrement" } }),
  plain: defineTable({ key: { user: "string", seq: "autoIncrement" }, indexes: { byTag: { key: ["tag"] } } }),
};

export const db = await open("types", { tables });
export const jobs = db.table("jobs");
export const key = { team: "north", id: 1 };
