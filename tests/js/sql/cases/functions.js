import { values } from "./script.js";

const T = "TIMESTAMP '2024-01-31T10:20:30Z'";
const J = `'{"a": [1, {"b c": "x"}]}'`;

export const cases = {
  general: values(`
    coalesce(NULL, NULL, 3), ifnull(1, 2), nullif(1, 1), nullif(1, 2) → 3, 1, NULL, 1
    if(1 > 2, 'a', 'b'), iif(TRUE, 1, 2), greatest(1, 3, 2), least('b', 'a'), least(1, NULL) → 'b', 1, 3, 'a', NULL
    typeof(1), typeof(1.5), typeof('a'), typeof(NULL), typeof(TRUE) → 'integer', 'real', 'text', 'null', 'boolean'
    typeof(now()), typeof(json_array()), typeof(json_object()) → 'timestamp', 'array', 'object'`),

  numbers: values(`
    abs(-2), sign(-0.5), ceil(1.2), ceiling(-1.2), floor(-1.2), mod(7, 4) → 2, -1, 2, -1, -2, 3
    round(2.5), round(-2.5), round(1.256, 2), round(1250, -2), truncate(1.259, 2), trunc(-1.9) → 3, -3, 1.26, 1300, 1.25, -1
    sqrt(9), exp(0), ln(1), log10(100), log2(8), pow(2, 10), power(4, 0.5) → 3, 1, 0, 2, 3, 1024, 2
    sqrt(-1), ln(0), abs('1') → NULL, NULL, NULL`),

  "rounding at the extremes": values(`round(1e300, 10), round(1.5, -400) → 1e+300, 0`),

  text: values(`
    length('a😀'), char_length(''), lower('ÄB'), lcase('A'), upper('äb'), ucase('a') → 2, 0, 'äb', 'a', 'ÄB', 'A'
    substr('a😀cd', 2, 2), substring('abcd', -2), substr('abcd', 3, -2), left('abc', 2), right('abc', 2) → '😀c', 'cd', 'ab', 'ab', 'bc'
    trim(' a '), ltrim('xxa', 'x'), rtrim(' a '), lpad('7', 3, '0'), rpad('abc', 2, '.') → 'a', 'a', ' a', '007', 'ab'
    concat('a', 1), concat('a', NULL), concat_ws('-', 'a', NULL, 'b'), reverse('a😀') → 'a1', NULL, 'a-b', '😀a'
    instr('😀b', 'b'), instr('a', 'z'), replace('aba', 'a', 'cc'), starts_with('abc', 'ab'), 'it''s' → 2, 0, 'ccbcc', true, 'it's'`),

  dates: values(`
    year(${T}), month(${T}), day(${T}), hour(${T}), minute(${T}), second(${T}) → 2024, 1, 31, 10, 20, 30
    dayofmonth(${T}), dayofweek(${T}), dayofyear('2024-12-31'), year('soon') → 31, 4, 366, NULL
    date(${T}), timestamp(0), now(), CURRENT_TIMESTAMP = now() → @2024-01-31, @1970-01-01, @2027-01-15T08:00:00, true
    date_add(${T}, INTERVAL 1 MONTH), date_sub('2024-03-01', INTERVAL 1 DAY) → @2024-02-29T10:20:30, @2024-02-29
    ${T} + INTERVAL 2 HOUR, ${T} - 30000, ${T} - date(${T}) → @2024-01-31T12:20:30, @2024-01-31T10:20:00, 37230000
    datediff(${T}, '2024-01-01'), unix_timestamp('1970-01-02'), from_unixtime(86400) → 30, 86400, @1970-01-02
    date_format(${T}, '%Y %y %m %d %j %H:%i:%s %%') → '2024 24 01 31 031 10:20:30 %'
    date_format(${T}, '%Q') → InvalidSql: date_format knows…
    ${T} + INTERVAL 1 EON → InvalidSql: "EON" is not a unit…`),

  JSON: values(`
    json_extract(${J}, '$.a[0]'), ${J} -> '$.a[1]', ${J} ->> '$.a[1]."b c"', ${J} -> '$.z' → 1, {"b c":"x"}, 'x', NULL
    json_length(${J}), json_array_length(${J}, '$.a'), json_valid(${J}), json_valid('{') → 1, 2, true, false
    json_array(1, NULL), json_object('a', json_array()) -> '$.a', json_unquote('"a"') → [1,null], [], 'a'
    json_contains(json_array(1, 2), 2), json_contains('[1]', 2) → true, false
    ${J} -> 'a' → InvalidSql: "a" is not a path…`),
};
