// Builds, then runs the benchmarks. Arguments go to bench/run.js.

import { run, setUpBrowser } from "./setup.js";

run("node", ["pkg-scripts/build.js"]);
setUpBrowser();
run("cargo", ["build", "--locked", "--release", "--example", "load"]);
run("node", ["bench/run.js", ...process.argv.slice(2)]);
