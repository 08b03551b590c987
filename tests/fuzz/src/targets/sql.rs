//! A statement's text, and then its parameters.

use tabletide::model::value::Owned;

use super::{Target, parts, simulate, text_seeds};
use crate::node::{IMAGES, seen};
use crate::notation;

pub const TARGET: Target = Target { name: "sql", is_text: true, seeds: || text_seeds(STATEMENTS), run };

fn run(choice: u8, data: &[u8]) {
    let parts = parts(data);
    let parameters = Owned::array(parts[1..].iter().flat_map(notation::values));
    let call =
        Owned::array([Owned::text("sql"), Owned::text(&String::from_utf8_lossy(&parts[0])), parameters]);
    simulate(async move |tab| seen(IMAGES.pick(choice).open(&tab).await.call(call).await));
}

const STATEMENTS: &str = r#"
SELECT DISTINCT team, count(DISTINCT status) AS n, sum(hours), avg(id), min(due), max(title) FROM jobs USE INDEX (byStatus)
WHERE status IN ('open', 'done') AND hours BETWEEN 1 AND 9 GROUP BY 1 HAVING n > 0 ORDER BY n DESC LIMIT 5 OFFSET 1

SELECT j.*, l.text FROM jobs j LEFT JOIN log l ON l.team = j.team RIGHT JOIN (SELECT 1 AS id) s ON s.id = j.id, people

SELECT id, (SELECT max(id) FROM log WHERE log.team = jobs.team) FROM jobs WHERE EXISTS (SELECT 1) AND id NOT IN
(SELECT id FROM log) UNION ALL SELECT 1, 2 UNION SELECT 3, NULL ORDER BY 1 -- comment

SELECT -id + 1 - 2 * 3 / 4 % 5, 7 DIV 2, 'a' || "title", CASE id WHEN 1 THEN 2 ELSE 3 END, title LIKE '%v_!%' ESCAPE '!',
done IS NOT TRUE, NOT `id` <> 1.5e3 OR FALSE /* comment */ FROM jobs

SELECT abs(-1), sign(2), ceil(1.5), floor(1.5), round(15, -1), round(1.55, 1), truncate(15, 1), mod(7, 2), pow(2, 3), sqrt(2), exp(1), ln(2)

SELECT substr('héllo', -2, 3), left('ab', 1), right('ab', 1), lpad('a', 5, 'xy'), rpad('a', 5, 'é'), trim(' a '), ltrim('a', 'a'),
instr('ab', 'b'), replace('aa', 'a', 'bb'), concat_ws(',', 1, 'a'), reverse('ab'), upper('ß'), length('a'), starts_with('ab', 'a')

SELECT DATE '2024-01-31' + INTERVAL 1 MONTH, date_sub(now(), INTERVAL 2 YEAR), date_add(5, INTERVAL 3 SECOND), datediff(now(), 0),
date_format(5, '%Y %y %m %d %j %H %i %s'), from_unixtime(5), unix_timestamp('2024-01-31T10:00:00.5+01:00'), dayofweek(5), date(5) - timestamp(7)

SELECT CAST('1' AS INTEGER), CAST(1.5 AS INTEGER), CAST(due AS TEXT), CAST(5 AS DATE), CAST(5 AS TIMESTAMP), CAST(id AS REAL),
coalesce(NULL, 1), nullif(1, 1), if(1, 2, 3), greatest(1, 'a'), typeof(photo) FROM jobs

SELECT parts -> '$[0].name', json_extract('{"a":[1,2]}', '$."a"[1]'), json_unquote('"a"'), json_valid('1'), json_length(parts),
json_contains('[1]', '1'), json_object('a', json_array(1, due)) FROM jobs

SELECT id, score() FROM jobs WHERE text_match(title, 'valve leak', 'or', 1) OR text_match_phrase(title, 'pump leaks') OR search(?)
~~
{ fuzzy: { field: title value: pomp } }

EXPLAIN SELECT * FROM jobs WHERE team = ? AND id IN ? AND due < '2024-01-01' ORDER BY id DESC LIMIT ?
~~
a [1 2n] 3

INSERT INTO jobs (team, id, hours) VALUES ('z', 1, 2), ('z', 2, NULL)

REPLACE INTO log (team, text) SELECT team, title FROM jobs

UPDATE jobs SET hours = hours - 1, status = NULL WHERE id > 1 ORDER BY id LIMIT 2

DELETE FROM jobs WHERE starts_with(team, 'a');

SHOW INDEX FROM jobs

DESCRIBE jobs

SHOW TABLES
"#;
