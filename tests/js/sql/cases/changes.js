import { fails, gives, times } from "../../behaviour/support.js";
import { script } from "./script.js";

export const cases = {
  "INSERT and REPLACE": script(`
    INSERT INTO notes (id, text, n) VALUES (1, 'a', NULL), (2, upper('b'), 1 + 1) → 2
    SELECT * FROM notes → 1, 'a' | 2, 'B', 2
    REPLACE INTO notes (id, n) VALUES (2, 7) → 1
    INSERT INTO notes (id, text) SELECT id + 2, text FROM notes → 2
    INSERT INTO notes SELECT 5 AS id, count(*) AS n FROM jobs → 1
    SELECT * FROM notes → 1, 'a' | 2, 7 | 3, 'a' | 4 | 5, 4`),

  "UPDATE and DELETE": script(`
    UPDATE jobs SET hours = hours + 1 WHERE status = 'open' → 3
    SELECT hours FROM jobs → 4 | 1 | 6 | NULL
    UPDATE jobs SET status = owner, owner = status WHERE id = 1 → 1
    SELECT id, owner FROM jobs WHERE status = 'ann' → 1, 'open'
    UPDATE people p SET RATE = (SELECT sum(hours) FROM jobs WHERE owner = p.name) → 3
    SELECT * FROM people → 'ann', 6 | 'bob', 1 | 'cy'
    DELETE FROM jobs ORDER BY hours DESC LIMIT 1 → 1
    DELETE FROM jobs WHERE id = 3 → 0
    DELETE FROM jobs → 3`),

  "a statement that fails changes nothing": script(`
    INSERT INTO people (name) VALUES ('dee'), ('ann') → AlreadyExists…
    INSERT INTO people (name) VALUES ('dee'), ('dee') → AlreadyExists…
    INSERT INTO people (name) VALUES ('dee'), (7) → InvalidKey…
    INSERT INTO people (name, rate, RATE) VALUES ('dee', 1, 2) → InvalidSql…
    UPDATE people SET name = 'dee' → InvalidKey: column "name": a key cannot change…
    UPDATE people SET rate = lpad('', rate * 150000, 'x') → LimitExceeded…
    SELECT * FROM people → 'ann', 10 | 'bob', 20 | 'cy'`),

  async "nor does one of thousands of rows in many partitions"({ db }) {
    await db.table("notes").putMany(times(3000, (n) => ({ id: 3000 - n })));
    const insert = "INSERT INTO jobs (team, id) SELECT if(id = 3000, 'north', 't' || id), 1 FROM notes";
    await fails(db.sql(insert), "AlreadyExists");
    await gives(db.sql("SELECT count(*) AS n FROM jobs"), [{ n: 4 }]);
  },

  async "no write comes between a statement's reads and its writes"({ db }) {
    await Promise.all(times(10, () => db.sql("UPDATE people SET rate = rate * 2 WHERE name = 'ann'")));
    await gives(db.table("people").get({ name: "ann" }), { name: "ann", rate: 10 * 1024 });
  },

  async "a column whose name differs by case is not taken for an increment"({ db }) {
    await db.table("notes").put({ id: 1, n: 1, N: 50 });
    await db.sql("UPDATE notes SET n = N + 1");
    await gives(db.sql("SELECT * FROM notes"), [{ id: 1, n: 51, N: 50 }]);
  },

  async "a column that a subquery's table lacks does not match every outer row"({ db }) {
    await db.table("notes").put({ id: 1 });
    await db.sql("DELETE FROM jobs WHERE owner IN (SELECT owner FROM notes)").catch((error) => {
      if (error.code !== "InvalidSql") throw error;
    });
    await gives(db.sql("SELECT count(*) AS n FROM jobs"), [{ n: 4 }]);
  },
};
