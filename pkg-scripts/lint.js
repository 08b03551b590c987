// Checks formatting, lints and types.

import { FOR_WASM, run, setUpBuild } from "./setup.js";

setUpBuild();
run("cargo", ["fmt", "--check"]);
for (const target of [[], FOR_WASM, [...FOR_WASM, "--features", "full"]]) {
  run("cargo", ["clippy", "--locked", "--all-targets", ...target, "--", "-D", "warnings"]);
}
run("node", ["pkg-scripts/build.js"]);
run("tsc", ["--strict", "--noEmit", "--emitDeclarationOnly", "false"]);
run("eslint", ["--max-warnings", "0", "."]);
run("prettier", ["--check", "--log-level", "warn", "."]);
