import { Guid, type Where } from "tabletide";

import type { Job } from "./support.js";
import { db, jobs, key } from "./tables.js";

declare function where(filter: Where<Job>): void;

where({ status: "open", id: 1n, urgent: true, owner: null, tags: ["a"], due: new Date(), title: /^V/ });
where({ status: { in: ["open", "done"], gte: "m", prefix: "o" } });
where({ visits: { gt: 1n, lte: 5.5, passIfMissing: true }, bytes: { ne: 0 } });
where({ photo: { prefix: new Uint8Array(1) }, owner: { regex: "^a", ne: null } });
where({ place: { eq: { lat: 1, lon: 2 } }, tags: { exists: false }, $$ref: "a" });
where({ title: { capture: /(\d+)$/, cast: "integer", gte: 7 } });
where({ title: { capture: /^\w+/, prefix: "V" } });
where({ $or: [{ id: 2 }, { $not: { $and: [{ due: { exists: true } }] } }] });
db.table<{ id: Guid; extra: unknown }>("others").query({ where: { id: new Guid(""), extra: { gt: 1 } } });

// @ts-expect-error The status is not one of its values.
where({ status: { in: ["lost"] } });
// @ts-expect-error The value has the wrong type.
where({ visits: "1" });
// @ts-expect-error The value has the wrong type.
where({ visits: new Date() });
// @ts-expect-error A date is not a number.
where({ due: { lt: Date.now() } });
// @ts-expect-error The column is never null.
where({ title: null });
// @ts-expect-error Null has no order.
where({ owner: { gt: null } });
// @ts-expect-error A number has no prefix.
where({ visits: { prefix: "1" } });
// @ts-expect-error A string's prefix is a string.
where({ title: { prefix: new Uint8Array(1) } });
// @ts-expect-error Only a string matches a pattern.
where({ due: { regex: /2027/ } });
// @ts-expect-error Only a string matches a pattern.
where({ visits: /1/ });
// @ts-expect-error Only a string has a capture.
where({ visits: { capture: /1/, eq: "1" } });
// @ts-expect-error A capture is a string unless it is cast.
where({ title: { capture: /(\d+)/, gte: 7 } });
// @ts-expect-error An object needs eq.
where({ place: { lat: 1, lon: 2 } });
// @ts-expect-error A column that starts with $ needs another.
where({ $ref: "a" });
// @ts-expect-error Nested filters are checked too.
where({ $or: [{ $not: { visits: "1" } }] });
// @ts-expect-error So are conditions.
await jobs.delete(key, { if: { visits: { prefix: "1" } } });
// @ts-expect-error So are ranges.
await jobs.deleteRange({ where: { team: 1 } });

const plain = db.table("plain");
plain.query({ where: { user: { prefix: "a" }, tag: { gt: 1 }, $or: [{ seq: 1 }, { other: /a/ }] } });
// @ts-expect-error A plain declaration types its key columns.
plain.query({ where: { seq: "1" } });
// @ts-expect-error A plain declaration types its key columns.
plain.query({ where: { $not: { user: { gt: 1 } } } });
