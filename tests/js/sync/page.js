// What the sync tests use inside a page.

import { open, until } from "../support/kit.js";

export * from "../support/kit.js";

export const KEY = { p: "string", id: "autoIncrement" };
export const COUNTER = { p: "a", id: 0 };

/** Opens the database "test" and its table "t". Tokens come from the test, through `mintToken`. */
export async function start(url) {
  const heard = { status: [], rejected: [], keyAssigned: [], cleared: 0 };
  const db = await open("test", {
    tables: { t: { key: KEY, synced: true } },
    onCleared: () => heard.cleared++,
  });
  const [table, sync] = [db.table("t"), url && db.sync({ url, token: () => globalThis.mintToken() })];
  if (sync)
    ["status", "rejected", "keyAssigned"].forEach((event) => sync.on(event, (it) => heard[event].push(it)));
  return {
    db,
    table,
    sync,
    heard,
    add: (n) => table.update(COUNTER, { increment: { n } }),
    counts: (n) => until(async () => (await table.get(COUNTER))?.n === n),
    reaches: (state) => until(() => sync.status.state === state),
  };
}
