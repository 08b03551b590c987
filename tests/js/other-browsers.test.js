import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";

import { HAS_WEBKITGTK, setUpOtherBrowsers } from "../../pkg-scripts/setup.js";
import { topics } from "./behaviour/index.js";
import { commands, launch } from "./packaging/browsers.js";
import { serveSite } from "./support/site.js";

setUpOtherBrowsers();

for (const browser of Object.keys(commands)) {
  describe(`in ${browser}`, { skip: browser === "WebKitGTK" && !HAS_WEBKITGTK }, () => {
    let site, page;
    before(async () => {
      site = await serveSite();
      page = await launch(browser, site.url);
    });
    after(async () => {
      await page.quit();
      site.close();
    });

    for (const [topic, { cases }] of Object.entries(topics)) {
      describe(topic, () => {
        for (const name of Object.keys(cases)) {
          test(name, { timeout: 60_000 }, async () => assert.deepEqual(await page.run(topic, name), []));
        }
      });
    }
  });
}
