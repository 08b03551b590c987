// `tabletide export`, `import`, `backup` and `restore`.

import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { assert } from "chai";

import { Server } from "../../../pkg-scripts/server.js";
import { KEY, all, gives, row } from "../behaviour/support.js";
import { command, ownerOf, scratch, succeeds } from "../support/command.js";
import { until } from "../sync/world.js";
import { assertSameRows, bulk, bytesOf, randomRows } from "./support.js";

async function refused(args, pattern, options) {
  const { status, stderr } = await command(args, options);
  assert.equal(status, 1, stderr);
  assert.match(stderr, pattern);
}

export const cases = {
  async "an export goes to a device, and a device's to the server"(world, t) {
    await world.create({}, randomRows(world.tabletide, 1, 100));
    const [file, as, rows] = [
      scratch(t)("all.tabletide"),
      { endpoint: ownerOf(world.server) },
      await all(world.remote),
    ];
    await succeeds(["export", file], as);
    const { db, table } = await world.unstarted({ tables: {} });
    await db.import(readFileSync(file));
    assertSameRows(await all(table), rows);
    await world.remote.put(row(1000));
    await refused(["import", file], /has rows/, as);
    const printed = await succeeds(["import", "--replace", "-"], {
      ...as,
      input: await bytesOf(db.export()),
    });
    assert.deepEqual(JSON.parse(printed), { tables: ["t"], rows: 100 });
    assertSameRows(await all(world.remote), rows);
  },

  async "a file's extension chooses its format"({ tabletide, create, server, admin, remote }, t) {
    await create({}, randomRows(tabletide, 2, 100));
    const [path, as] = [scratch(t), { endpoint: ownerOf(server) }];
    for (const [format, start] of Object.entries({ CSV: "\ufeffp,", json: "[\n{", jsonl: "{" })) {
      const [file, copy] = [path(`rows.${format}`), await admin.createTable(format, { key: KEY })];
      await succeeds(["export", "--table", "t", file], as);
      assert.equal(readFileSync(file, "utf8").slice(0, start.length), start);
      await succeeds(["import", "--table", format, file], as);
      assertSameRows(await all(copy), await all(remote), format);
    }
  },

  async "rows come from a pipe, and a bad line is named"({ create, server, remote }) {
    await create();
    const [args, endpoint] = [["import", "--table", "t", "-"], ownerOf(server)];
    const input = "p;id;zip;n;due\na;1;12345;1.234;01/02/2027\n";
    await refused(args, /line 2/, { endpoint, input });
    await gives(all(remote), []);
    await succeeds([...args, "--type", "zip=string", "--decimal-mark", ",", "--date-order", "dayFirst"], {
      endpoint,
      input,
    });
    await gives(all(remote), [row(1, { zip: "12345", n: 1234, due: new Date("2027-02-01") })]);
  },

  async "a failed export leaves the file that was there"({ server }, t) {
    const [path, as] = [scratch(t), { endpoint: ownerOf(server) }];
    writeFileSync(path("old"), "old");
    await refused(["export", "--table", "none", path("old")], /none/, as);
    await refused(["export", path("rows.csv")], /one --table/, as);
    await refused(["import", path("missing")], /cannot read/, as);
    assert.deepEqual([readdirSync(path()), readFileSync(path("old"), "utf8")], [["old"], "old"]);
  },

  async "a backup of a server that is being written to is one moment of it"(world, t) {
    const { admin, remote } = world;
    await world.create({ indexes: { byN: { key: ["n"] } } }, bulk(5000));
    const policies = { crew: { permissions: "r", expiresOn: Date.parse("2099-01-01") } };
    await admin.setPolicies("t", policies);
    let [commits, isWriting] = [0, true];
    const writer = (async () => {
      for (; isWriting; commits++)
        await remote.batch([0, 4999].map((id) => ({ update: row(id), increment: { n: 1 } })));
    })();
    await until(() => commits > 0);
    const [before, copy] = [commits, new Server(["--dev"])];
    t.after(() => copy.remove());
    const input = await succeeds(["backup", "-"], { endpoint: ownerOf(world.server) }).finally(
      () => (isWriting = false),
    );
    await writer;
    await succeeds(["restore", "--data", copy.folder, "-"], { input });
    const db = await world.tabletide.connect((await copy.start()).url, copy.owner);
    const { n } = await db.table("t").get(row(0));
    assert.isAtLeast(n, before);
    await gives(all(db.table("t"), { index: "byN", where: { n }, select: [] }), [row(0), row(4999)]);
    await gives(Promise.all([db.table("t").query().count(), db.getPolicies("t")]), [5000, policies]);
    await db.close();
  },

  async "restore harms no folder, and keeps the account's keys"({ tabletide }, t) {
    const [server, path] = [await new Server().start(), scratch(t)];
    t.after(() => server.remove());
    const [as, { owner }] = [{ endpoint: ownerOf(server) }, server];
    await (await tabletide.connect(server.url, { ...owner, tables: { t: { key: KEY } } })).close();
    const [backup, exported] = [await succeeds(["backup", "-"], as), await succeeds(["export", "-"], as)];
    const into = (folder) => ["restore", "--data", folder, "-"];
    await refused(["import", "-"], /backup/, { ...as, input: backup });
    await refused(into(server.folder), /another server/, { input: backup });
    await server.stop();
    await refused(into(server.folder), /has tables/, { input: backup });
    await refused(into(path("new")), /export/, { input: exported });
    await refused(into(path("new")), /cut short/, { input: backup.subarray(0, -1) });
    await refused(into(path("new")), /damaged/, { input: Uint8Array.from(backup).with(40, backup[40] ^ 1) });
    assert.sameMembers(readdirSync(path("new")), ["format", "lock"]);

    writeFileSync(join(path("new"), "account.json"), readFileSync(join(server.folder, "account.json")));
    await succeeds(into(path("new")), { input: backup });
    const restored = await new Server([], path("new")).start();
    try {
      const db = await tabletide.connect(restored.url, owner);
      await gives(db.listTables(), ["t"]);
      await db.close();
    } finally {
      await restored.stop();
    }
  },
};
