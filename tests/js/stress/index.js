// `npm run test:long`: the tests that take too long for CI, one after the other. Arguments pick some by name.

import { spawnSync } from "node:child_process";

import { root, setUpBrowser } from "../../../pkg-scripts/setup.js";

const RUNS = {
  kills: [
    ["tests/js/server/kills.js"],
    ["--test-name-pattern=killed browser loses", "tests/js/tabs.test.js"],
  ],
  damage: [["tests/js/server/damage.js"]],
  limits: [["tests/js/stress/limits.js"]],
  churn: [["tests/js/stress/churn.js"]],
};

setUpBrowser();
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(RUNS);
const env = { KILLS: "200", FLIPS: "300", ...process.env };
for (const name of names) {
  if (!RUNS[name]) throw new Error(`${name} is not one of ${Object.keys(RUNS).join(", ")}`);
  for (const args of RUNS[name]) {
    const options = { cwd: root, env, stdio: "inherit" };
    if (spawnSync(process.execPath, ["--test-reporter=spec", ...args], options).status !== 0)
      process.exitCode = 1;
  }
}
