import { gives } from "../../behaviour/support.js";
import { script } from "./script.js";

export const cases = {
  "text is matched": script(`
    SELECT id FROM jobs WHERE text_match(title, 'valve leak') → 1 | 2 | 3
    SELECT id FROM jobs WHERE text_match(title, 'valve leak', 'and') → 1
    SELECT id FROM jobs WHERE text_match(title, 'valve leak pump', 'or', 2) ORDER BY id → 1 | 2
    SELECT id FROM jobs WHERE text_match_phrase(title, 'pump leak') → 2
    SELECT id FROM jobs WHERE text_match(title, 'valve') AND team = 'south' → 3
    SELECT id FROM jobs WHERE NOT text_match(title, 'valve') OR id = 1 → 1 | 2 | 4
    SELECT name, count(id) FROM people LEFT JOIN jobs ON owner = name AND text_match(title, 'valve') GROUP BY 1 ORDER BY 1 → 'ann', 2 | 'bob', 0 | 'cy', 0
    UPDATE jobs SET title = 'Valve' WHERE id = 4 → 1
    SELECT count(*) FROM jobs WHERE text_match(title, 'valve') → 3`),

  "a search is refused where it cannot work": script(`
    SELECT id FROM jobs WHERE text_match(owner, 'ann') → IndexNotFound…
    SELECT id FROM jobs WHERE text_match(title, owner) → InvalidSql…
    SELECT score() FROM jobs → InvalidSql: line 1, column 8: score needs a search in WHERE
    DELETE FROM jobs WHERE text_match(title, 'valve') → InvalidSql: only a SELECT can search…`),

  async "search() takes any query, and score() is its score"({ db }) {
    const [must, filter] = [
      { match: { field: "title", text: "valve leak" } },
      { range: { field: "hours", gt: 1 } },
    ];
    const query = { bool: { must, filter } };
    const { hits } = await db.table("jobs").search({ query });
    await gives(
      db.sql`SELECT id, score() AS score FROM jobs WHERE search(${query}) ORDER BY score DESC`,
      hits.map(({ row, score }) => ({ id: row.id, score })),
    );
  },
};
