// The quick limits that no other suite tries at their exact size. stress/limits.js has the rest.

import { describe, test } from "node:test";

import { KEY, fails } from "./behaviour/support.js";
import { small } from "./limits/cases.js";
import { inMemory, sharedServer } from "./sql/support.js";

describe("the limit is exact for", () => {
  const onServer = sharedServer();
  for (const [name, [most, code, call, { only } = {}]] of Object.entries(small)) {
    test(name, async (t) => {
      const db = await (only ? onServer : inMemory)(t, { tables: { t: { key: KEY } } });
      await call(most, db.table("t"), db);
      await fails(call(most + 1, db.table("t"), db), code);
    });
  }
});
