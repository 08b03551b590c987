import { script } from "./script.js";

export const cases = {
  "SHOW and DESCRIBE": script(`
    SHOW TABLES → 'jobs' | 'people' | 'notes'
    DESCRIBE people → 'name', 'string', true | 'rate', 'any', false
    SHOW INDEX FROM jobs → 'PRIMARY', 'key', ["team","id"] | 'byStatus', 'secondary', ["status","hours"] | 'main', 'search', ["title","hours"]`),

  "keys are pushed down": script(`
    EXPLAIN SELECT * FROM jobs WHERE team = 'north' AND id = 1 + 1 → read jobs by key
    EXPLAIN SELECT * FROM jobs WHERE team = 'north' → read jobs by partition
    EXPLAIN SELECT * FROM jobs WHERE team BETWEEN 'a' AND 'o' → read jobs by key range
    EXPLAIN SELECT * FROM jobs WHERE starts_with(team, 'n') → read jobs by key range
    EXPLAIN SELECT * FROM jobs WHERE owner = 'ann' → read jobs by full scan
    EXPLAIN SELECT * FROM jobs WHERE upper(team) = 'A' → filter < read jobs by full scan`),

  "indexes are picked": script(`
    EXPLAIN SELECT * FROM jobs WHERE status = 'open' → read jobs by index byStatus
    EXPLAIN SELECT id, title FROM jobs WHERE status = 'open' → read jobs by covering index byStatus
    EXPLAIN SELECT * FROM jobs USE INDEX () WHERE status = 'open' → read jobs by full scan
    EXPLAIN SELECT * FROM jobs USE INDEX (byStatus) WHERE team = 'a' AND status > '' → read jobs by index byStatus
    EXPLAIN SELECT * FROM jobs USE INDEX (main) WHERE text_match(title, 'a') → filter < read jobs by search index main
    SELECT * FROM jobs USE INDEX (none) → IndexNotFound…
    INSERT INTO jobs (team, id) VALUES ('west', 5) → 1
    SELECT count(*) FROM jobs USE INDEX (byStatus) → 5`),

  "order and limit are pushed down": script(`
    EXPLAIN SELECT * FROM jobs LIMIT 2 OFFSET 1 → limit < read jobs by full scan, limit 3
    EXPLAIN SELECT * FROM jobs WHERE team = 'a' ORDER BY id DESC LIMIT 2 → limit < read jobs by partition, in order, limit 2
    EXPLAIN SELECT * FROM jobs WHERE status = 'open' ORDER BY hours → read jobs by index byStatus, in order
    EXPLAIN SELECT * FROM jobs ORDER BY title LIMIT 2 → limit < read jobs by full scan, sorted, limit 2
    EXPLAIN SELECT * FROM jobs ORDER BY -id LIMIT 2 → limit < sort, keeping 2 < read jobs by full scan`),

  "conditions sink below joins": script(`
    EXPLAIN SELECT * FROM jobs, people WHERE owner = name AND team = 'a' → join by look-up or hash < read jobs by partition < read people by full scan
    EXPLAIN SELECT * FROM jobs LEFT JOIN people ON hours < rate WHERE name = 'a' → filter < left join of all pairs…`),
};
