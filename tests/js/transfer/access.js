// Imports, exports and backups reach no further than their token.

import { assert } from "chai";

import { KEY, all, each, fails, gives, row } from "../behaviour/support.js";
import { command, scratch } from "../support/command.js";
import { bulk, bytesOf, textOf } from "./support.js";

const ROWS = [row(1), row(2, { p: "b" })];
const forAccount = ({ tabletide, server }, permissions) =>
  tabletide.signSas({ ...server.owner, resourceTypes: "sco", permissions, expiresInSeconds: 3600 });

const NARROW = {
  "a table": ({ sign }) => sign(),
  "a partition": ({ sign }) => sign({ partition: "a" }),
  "an account, without r and d": (world) => forAccount(world, "wlau"),
};

export const cases = {
  ...each("no export, replacement or backup with a token for", NARROW, async (world, sign) => {
    await world.create({}, ROWS);
    await world.admin.createTable("secret", { key: KEY });
    const token = await sign(world);
    const [{ db }, file] = [await world.client({ token }), await bytesOf(world.admin.export())];
    await fails(db.export().getReader().read(), "Forbidden");
    await fails(
      db
        .export({ tables: ["secret"] })
        .getReader()
        .read(),
      "Forbidden",
    );
    await fails(db.import(file, { replace: true }), "Forbidden");
    const { status, stdout, stderr } = await command(["backup", "-"], {
      endpoint: `${world.server.url}?${token}`,
    });
    assert.deepEqual([status, stdout.length], [1, 0], stderr);
    await gives(all(world.remote), ROWS);
  }),

  async "a range's rows are all that its token exports"({ create, client, sign }) {
    await create({}, ROWS);
    const { db, table } = await client({ token: await sign({ partition: "b" }) });
    await gives(textOf(table.export({ format: "csv" })), "p,id\r\nb,2\r\n");
    await fails(
      db
        .export({ tables: ["t"] })
        .getReader()
        .read(),
      "Forbidden",
    );
  },

  async "rows are imported with a and u, and within the range"({ create, client, sign, remote }) {
    await create();
    const under = async (terms) => (await client({ token: await sign(terms) })).table;
    await fails((await under({ permissions: "r" })).import("p,id\na,1"), "Forbidden");
    await fails((await under({ partition: "a" })).import("p,id\na,1\nb,2"), "Forbidden");
    await gives(all(remote), []);
    await (await under({ permissions: "au" })).import("p,id\na,1");
    await gives(all(remote), [row(1)]);
  },

  async "a long file that leaves the range says how much was written"({ create, client, sign, remote }) {
    await create();
    const { table } = await client({ token: await sign({ partition: "a" }) });
    const { message } = await fails(table.import(JSON.stringify([...bulk(2500), ROWS[1]])), "Forbidden");
    assert.include(message, `after ${await remote.query().count()} items`);
    await gives(remote.get(ROWS[1]), undefined);
  },

  async "an account's token that reads exports, and does not import"(world) {
    const { create, client, unstarted } = world;
    await create({}, ROWS);
    const { db } = await client({ token: await forAccount(world, "rl") });
    const file = await bytesOf(db.export());
    await gives((await unstarted({ tables: {} })).db.import(file), { tables: ["t"], rows: 2 });
    await fails(db.import(file, { replace: true }), "Forbidden");
  },

  async "a backup, which has the policies, needs the key"(world, t) {
    const endpoint = `${world.server.url}?${await forAccount(world, "rwdlacu")}`;
    const { status, stderr } = await command(["backup", scratch(t)("backup")], { endpoint });
    assert.equal(status, 1);
    assert.match(stderr, /key/);
  },

  async "a replaced table keeps its policies"({ create, admin }) {
    await create({}, ROWS);
    const policies = { crew: { permissions: "r", expiresOn: Date.parse("2099-01-01") } };
    await admin.setPolicies("t", policies);
    await admin.import(admin.export(), { replace: true });
    await gives(admin.getPolicies("t"), policies);
  },
};
