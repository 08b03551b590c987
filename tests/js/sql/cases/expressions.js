import { values } from "./script.js";

export const cases = {
  arithmetic: values(`
    1 + 2 * 3, (1 + 2) * 3, 1 - 2 - 3, - -1 → 7, 9, -4, 1
    7 / 2, 7 DIV 2, -7 DIV 2, -7 % 3, 5.5 % 2 → 3.5, 3, -3, -1, 1.5
    1 / 0, 1 DIV 0, 1 % 0, 1 + NULL, 1 + '1' → NULL, NULL, NULL, NULL, NULL
    9007199254740992 + 1, 9223372036854775807 * 2 → 9007199254740993n, 18446744073709552000
    TRUE + TRUE, 1e3 + .5, 'a' || 1 || 'b' → 2, 1000.5, 'a1b'`),

  "three-valued logic": values(`
    NULL AND FALSE, NULL AND TRUE, NULL OR TRUE, NULL OR FALSE, NOT NULL → false, NULL, true, NULL, NULL
    NULL = NULL, NULL IS NULL, 1 IS NOT NULL, 1 IS 1 → NULL, true, true, true
    1 IN (1, NULL), 2 IN (1, NULL), NULL IN (), 2 IN (1, 1 + 1) → true, NULL, false, true
    1 BETWEEN 2 AND NULL, 3 BETWEEN 2 AND NULL → false, NULL`),

  comparisons: values(`
    1 = 1.0, 1 == 2, 1 != 2, 1 <= 1, 'a' < 'b', TRUE = 1 → true, false, true, true, true, true
    1 = '1', 1 <> '1', 1 < '1', '😀' < 'ｚ' → false, true, NULL, true
    'Abc' LIKE 'a_C', 'abc' NOT LIKE '%b', '5%' LIKE '5!%' ESCAPE '!', '55' LIKE '5!%' ESCAPE '!' → true, true, true, false`),

  "text stands for a date on either side of a constant": values(`
    now() > '2020-01-01', '2020-01-01' < now(), '2020-01-01' = DATE '2020-01-01' → true, true, true`),

  "CASE and CAST": values(`
    CASE 2 WHEN 1 THEN 'a' WHEN 2 THEN 'b' END, CASE WHEN NULL THEN 1 ELSE 2 END, CASE WHEN 0 THEN 1 END → 'b', 2, NULL
    CAST(' 12 ' AS INTEGER), CAST(-1.9 AS INT), CAST('1.5' AS REAL), CAST('12x' AS INTEGER) → 12, -1, 1.5, NULL
    CAST(1.5 AS TEXT), CAST('true' AS BOOLEAN), CAST(0 AS BOOLEAN) → '1.5', true, false
    CAST('2024-03-01T10:00:00Z' AS DATE), CAST(1000 AS TIMESTAMP) → @2024-03-01, @1970-01-01T00:00:01
    CAST(DATE '1970-01-02' AS INTEGER), CAST(DATE '1970-01-02' AS TEXT) → 86400000, '1970-01-02T00:00:00.000Z'`),
};
