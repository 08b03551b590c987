// Makes one call of a given size, in a process of its own so that its memory can be told and a hang ended.

import { connect, open } from "tabletide/full";

import { KEY } from "../behaviour/support.js";
import { cases } from "./cases.js";

const { name, size, url, owner } = JSON.parse(process.argv[2]);
const tables = { t: { key: KEY } };
const db = await (url ? connect(url, { ...owner, tables }) : open("limits", { storage: "memory", tables }));
const [, , call] = cases[name];
// The engine's timers do not keep Node alive.
setInterval(() => {}, 1000);
const { code, message } = await call(size, db.table("t"), db)
  // Whatever came of it, the database must still answer.
  .finally(() => db.listTables())
  .then(
    () => ({ code: "ok" }),
    (error) => error,
  );
console.log(JSON.stringify({ code, message, mib: process.resourceUsage().maxRSS >> 10 }));
process.exit();
