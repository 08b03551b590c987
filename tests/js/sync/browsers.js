// Tests with a server, a site on another origin, and Chromium profiles as devices.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Profile } from "../../../pkg-scripts/chromium.js";
import { Server } from "../../../pkg-scripts/server.js";
import { PLAIN_HOST, profile } from "../support/origin.js";
import { FaultyProxy } from "../support/proxy.js";
import { importInNode, serveSite } from "../support/site.js";

const { connect, signSas } = await importInNode();

/** They are kept between tests, each of which has an origin of its own. */
export const [first, second] = [profile, new Profile()];
after(() => second.remove());

/** Runs `body` with a server that has the table `t`. No tab may throw. */
export function syncTest(name, body) {
  test(name, { timeout: 90_000 }, async (t) => {
    const [site, pages, uncaught] = [await serveSite(), [], []];
    const plainOrigin = site.url.replace("127.0.0.1", PLAIN_HOST);
    const server = await new Server(["--cors-origin", site.url]).start();
    const proxy = await new FaultyProxy(server.url).start();
    const tables = { t: { key: { p: "string", id: "autoIncrement" } } };
    const admin = await connect(server.url, { ...server.owner, tables });
    t.after(async () => {
      await Promise.all([admin.close(), ...pages.map((page) => page.close())]);
      await Promise.all([site.close(), proxy.close(), server.remove()]);
    });
    const tokens = { minted: 0, terms: { expiresInSeconds: 3600 } };

    /** A tab that syncs with `url`, if any. `run(body, argument)` calls `body(kit, argument)` in it. */
    async function newTab(device, { url = server.url, origin = site.url } = {}) {
      const page = (await device.tab(origin)).on("pageerror", (error) => uncaught.push(error.message));
      pages.push(page);
      await page.exposeFunction("mintToken", () => {
        tokens.minted++;
        return signSas({ ...server.owner, table: "t", permissions: "raud", ...tokens.terms });
      });
      const start = () =>
        page.evaluateHandle(async (url) => {
          const kit = await import("/tests/sync/page.js");
          return { ...kit, ...(await kit.start(url)) };
        }, url);
      let kit = await start();
      return {
        page,
        devtools: await page.context().newCDPSession(page),
        run: (body, argument) => kit.evaluate(body, argument),
        async reload() {
          await page.reload();
          kit = await start();
        },
      };
    }

    await body({
      t,
      server,
      proxy,
      admin,
      remote: admin.table("t"),
      tokens,
      newTab,
      origin: site.url,
      plainOrigin,
    });
    assert.deepEqual(uncaught, []);
  });
}
