import { assert } from "chai";

import { sleep } from "../../behaviour/support.js";

/** `shows` waits for the next result, and asserts what it is. An error counts by its code. */
function watching(db, text, parameters = []) {
  const results = [];
  const stop = db.watchSql(
    text,
    parameters,
    (rows) => results.push(rows),
    (error) => results.push(error.code),
  );
  async function shows(expected) {
    for (const end = performance.now() + 5000; results.length === 0 && performance.now() < end;)
      await sleep(2);
    assert.deepEqual(results.shift(), expected);
  }
  return { results, stop, shows };
}

export const cases = {
  async "it answers when its rows differ, until it is stopped"({ db }) {
    const { results, shows, stop } = watching(db, "SELECT count(*) AS n FROM jobs WHERE status = ?", [
      "open",
    ]);
    await shows([{ n: 3 }]);
    await db.sql("UPDATE jobs SET hours = 0");
    await sleep(30);
    await db.table("jobs").delete({ team: "north", id: 1 });
    await shows([{ n: 2 }]);
    stop();
    await db.sql("DELETE FROM jobs");
    await sleep(30);
    assert.deepEqual(results, []);
  },

  async "it follows each table of a join and of a subquery"({ db }) {
    const { shows } = watching(
      db,
      "SELECT sum(hours * rate) AS cost FROM jobs JOIN people ON owner = name WHERE id NOT IN (SELECT id FROM notes)",
    );
    await shows([{ cost: 100 }]);
    await db.sql("UPDATE people SET rate = 1");
    await shows([{ cost: 9 }]);
    await db.sql("INSERT INTO notes (id) VALUES (3)");
    await shows([{ cost: 4 }]);
  },

  async "it follows a search"({ db }) {
    const { shows } = watching(db, "SELECT id FROM jobs WHERE text_match(title, 'fence')");
    await shows([]);
    await db.sql("UPDATE jobs SET title = 'Paint fences' WHERE id = 4");
    await shows([{ id: 4 }]);
  },

  async "it sees rows expire"({ db, clock }) {
    await db.alterTable("notes", { ttlSeconds: 1 });
    await db.table("notes").put({ id: 1 });
    clock.now += 950;
    const { shows } = watching(db, "SELECT count(*) AS n FROM notes");
    await shows([{ n: 1 }]);
    clock.now += 100;
    // A server's test clock moves with a call.
    await db.listTables();
    await shows([{ n: 0 }]);
  },

  async "it reports errors, and changes nothing"({ db }) {
    await watching(db, "SELECT FROM").shows("InvalidSql");
    await watching(db, "DELETE FROM jobs").shows("InvalidSql");
    const { shows } = watching(db, "SELECT count(*) AS n FROM jobs");
    await shows([{ n: 4 }]);
    await db.dropTable("jobs");
    await shows("TableNotFound");
  },

  async "closing ends it quietly"({ db }) {
    const { results, shows } = watching(db, "SELECT * FROM notes");
    await shows([]);
    await db.close();
    await sleep(30);
    assert.deepEqual(results, []);
  },
};
