// Rows expire by the server's clock, whatever the device's says.

import { assert } from "chai";

import { START, all, each, gives, key, row } from "../behaviour/support.js";
import { DAY, codes, follow, until } from "./world.js";

const TTL = { ttlSeconds: 60 };
const skews = { right: 0, "a year fast": 365 * DAY, "a year slow": -365 * DAY };
const one = row(1, { v: 1 });

export const cases = {
  ...each(
    "rows are hidden on time by a clock that is",
    skews,
    async ({ create, device, advance, agree }, skew) => {
      await create(TTL, [one]);
      const a = await device({ skew });
      await advance(30_000);
      await a.table.put(row(2, { v: 2 }));
      await agree([a], [one, row(2, { v: 2 })]);
      assert.equal((await a.table.getWithMeta(row(2))).timestamp, START + 30_000);
      a.proxy.offline();
      await advance(29_000);
      await gives(a.table.query().count(), 2);
      await advance(2000);
      await gives(all(a.table), [row(2, { v: 2 })]);
      await advance(30_000);
      await gives(all(a.table), []);
    },
  ),

  ...each(
    "a write before the first sync gets the server's time from a clock that is",
    skews,
    async (world, skew) => {
      await world.create(TTL);
      const a = await world.unstarted({ skew });
      await a.table.put(one);
      await world.agree([a], [one]);
      await gives(a.table.history(key, "v"), [{ value: 1, version: START }]);
      await world.advance(61_000);
      await world.agree([a], []);
    },
  ),

  async "a clock that jumps ahead while offline deletes nothing"({ create, offline, agree }) {
    await create(TTL, [one]);
    const a = await offline();
    a.skew = 365 * DAY;
    await gives(all(a.table), []);
    await a.db.compact();
    await agree([a], [one]);
    a.skew = 0;
    await agree([a], [one]);
  },

  async "a write under a clock that has jumped ahead loses none of the row"({ create, offline, agree }) {
    await create(TTL, [one]);
    const a = await offline();
    a.skew = 365 * DAY;
    await a.table.merge(row(1, { w: 1 }));
    await a.db.compact();
    a.skew = 0;
    await agree([a], [{ ...one, w: 1 }]);
  },

  async "a live query gets its rows back when the clocks are compared"({ create, offline }) {
    await create(TTL, [one]);
    const a = await offline();
    a.skew = 365 * DAY;
    const seen = follow(a.table.query());
    await until(() => seen.length === 1);
    await a.run();
    await until(() => seen.length === 2);
    assert.deepEqual(seen, [[], [one]]);
  },

  async "a row with unsent writes does not expire"({ create, offline, advance, agree }) {
    await create(TTL);
    const a = await offline();
    await a.table.put(one);
    await advance(DAY);
    await a.db.compact();
    await gives(all(a.table), [one]);
    await agree([a], [one]);
    await advance(61_000);
    await agree([a], []);
  },

  async "cells expire one by one, as on the server"({ create, device, remote, advance, agree }) {
    await create(TTL, [row(1, { old: 1, n: 5 })]);
    const a = await device();
    await advance(40_000);
    await remote.merge(row(1, { fresh: 1 }));
    await advance(40_000);
    await a.table.update(key, { increment: { n: 1 } });
    await agree([a], [row(1, { fresh: 1, n: 1 })]);
  },

  async "a version that has expired by the time it arrives is rejected"({ create, offline, advance, agree }) {
    await create(TTL);
    const a = await offline();
    await a.table.put(one, { version: START });
    await advance(DAY);
    await agree([a], []);
    await gives(codes(a), ["InvalidValue"]);
  },

  async "an expired row does not come back with an unsent write to it"({ create, offline, advance, agree }) {
    await create(TTL, [one]);
    const a = await offline();
    await advance(DAY);
    await a.table.insert(row(1, { w: 1 }));
    await gives(all(a.table), [row(1, { w: 1 })]);
    await agree([a], [row(1, { w: 1 })]);
  },

  async "rows that expire on the server while a device is away stay gone when the TTL is lifted"(world) {
    await world.create(TTL, [one]);
    const a = await world.offline();
    await world.advance(DAY);
    await world.admin.alterTable("t", { ttlSeconds: null });
    await world.remote.put(row(2));
    await world.agree([a], [row(2)]);
  },
};
