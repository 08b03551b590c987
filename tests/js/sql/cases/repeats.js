// The same text again, which may reuse its plan.

import { assert } from "chai";

import { fails } from "../../behaviour/support.js";

async function each(db, text, runs) {
  for (const [parameters, expected] of runs) {
    const rows = await db.sql(text, parameters);
    assert.deepEqual(rows.flatMap(Object.values), expected, `${text} with ${parameters}`);
  }
}

export const cases = {
  async "each call has its own parameters, of any type"({ db }) {
    await db.table("jobs").merge({ team: "north", id: 1, hours: new Date("2020-01-02") });
    await each(db, "SELECT id FROM jobs WHERE team = ? AND hours >= ? AND owner <> ? ORDER BY id", [
      [["south", 1, "bob"], [3]],
      [["north", 1, "ann"], [2]],
      [["north", "2020-01-01", "bob"], [1]],
      [["north", null, "bob"], []],
    ]);
    await each(
      db,
      "SELECT name FROM people p WHERE EXISTS (SELECT 1 FROM jobs j WHERE j.owner = p.name AND j.id = ?)",
      [
        [[2], ["bob"]],
        [[3], ["ann"]],
      ],
    );
  },

  async "so does one whose parameters shape its plan"({ db }) {
    await each(db, "SELECT id FROM jobs WHERE id > ? ORDER BY id LIMIT ?", [
      [[0, 1], [1]],
      [
        [1, 2],
        [2, 3],
      ],
    ]);
    await each(db, "SELECT id FROM jobs WHERE id IN ?", [
      [[[1]], [1]],
      [[[2, 3]], [2, 3]],
    ]);
    await each(db, "SELECT id > ? AS late FROM jobs WHERE late", [
      [[3], [true]],
      [[2], [true, true]],
    ]);
  },

  async "wrong parameters are refused as they were the first time"({ db }) {
    const text = "SELECT id FROM jobs WHERE team = ?";
    await each(db, text, [[["north"], [1, 2]]]);
    await fails(db.sql(text, [1]), "InvalidKey");
    await fails(db.sql(text, []), "InvalidSql");
    await fails(db.sql(text, ["north", 1]), "InvalidSql");
  },

  async "it sees the time, new columns and a dropped table"({ db, clock }) {
    await each(db, "SELECT now()", [[[], [new Date(clock.now)]]]);
    clock.now += 1000;
    await each(db, "SELECT now()", [[[], [new Date(clock.now)]]]);
    await each(db, "SELECT max(fresh) FROM notes", [[[], [null]]]);
    await db.table("notes").put({ id: 1, fresh: 7 });
    await each(db, "SELECT max(fresh) FROM notes", [[[], [7]]]);
    await db.dropTable("notes");
    await fails(db.sql("SELECT max(fresh) FROM notes"), "TableNotFound");
  },
};
