// The cases that run on every host, and the tables that each starts with.

import { START } from "../../behaviour/support.js";
import { cases as changes } from "./changes.js";
import { cases as errors } from "./errors.js";
import { cases as expressions } from "./expressions.js";
import { cases as functions } from "./functions.js";
import { cases as plans } from "./plans.js";
import { cases as repeats } from "./repeats.js";
import { cases as search } from "./search.js";
import { cases as selects } from "./selects.js";
import { cases as watch } from "./watch.js";

export const TOPICS = { selects, expressions, functions, search, plans, repeats, changes, errors, watch };

const tables = {
  jobs: {
    key: { team: "string", id: "integer" },
    indexes: { byStatus: { key: ["status", "hours"], include: ["title"] } },
    searchIndexes: { main: { fields: { title: { type: "text", analyzer: "english" }, hours: "number" } } },
  },
  people: { key: { name: "string" } },
  notes: { key: { id: "integer" } },
};

const JOBS = [
  { team: "north", id: 1, title: "Leaking valve", status: "open", hours: 3, owner: "ann" },
  { team: "north", id: 2, title: "Pump leaks", status: "done", hours: 1, owner: "bob" },
  { team: "south", id: 3, title: "Replace valves", status: "open", hours: 5, owner: "ann" },
  { team: "south", id: 4, title: "Paint", status: "open", owner: null },
];
const PEOPLE = [{ name: "ann", rate: 10 }, { name: "bob", rate: 20 }, { name: "cy" }];

export async function runCase(tabletide, open, topic, name) {
  const clock = { now: START };
  const db = await open({ tables, now: () => clock.now });
  try {
    await Promise.all([db.table("jobs").putMany(JOBS), db.table("people").putMany(PEOPLE)]);
    await TOPICS[topic][name]({ tabletide, db, clock });
  } finally {
    await db.close();
  }
}
