// The packed package with real React and Svelte, in Chromium.

import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { build } from "esbuild";

import { Profile } from "../../pkg-scripts/chromium.js";
import { root } from "../../pkg-scripts/setup.js";
import { project, serveSite } from "./support/site.js";

test("frameworks", async (t) => {
  copyFileSync(join(root, "tests", "js", "frameworks", "page.js"), join(project, "page.js"));
  await build({
    entryPoints: [join(project, "page.js")],
    outfile: join(project, "bundle.js"),
    nodePaths: [join(root, "node_modules")],
    external: ["tabletide", "chai"],
    alias: { "tabletide/react": join(project, "node_modules", "tabletide", "dist", "react.js") },
    bundle: true,
    format: "esm",
  });
  const [profile, site] = [new Profile(), await serveSite()];
  t.after(() => profile.remove().finally(() => site.close()));
  const page = await profile.tab(site.url);
  for (const name of await page.evaluate(async () => Object.keys((await import("/bundle.js")).cases))) {
    await t.test(name, () => page.evaluate(async (name) => (await import("/bundle.js")).cases[name](), name));
  }
});
