// Checks formatting, lints and types.

import { FOR_WASM, run, setUpBuild } from "./setup.js";

setUpBuild();
run("cargo", ["fmt", "--check"]);
for (const target of [[], FOR_WASM, [...FOR_WASM, "--features", "full"]]) {
  run("cargo", ["clippy", "--locked", "--all-targets", ...target, "--", "-D", "warnings"]);
}
run("cargo", ["clippy", "--locked", "--lib", ...FOR_WASM, "--features", "edge", "--", "-D", "warnings"]);
run("node", ["pkg-scripts/build.js"]);
run("tsc", ["--strict", "--noEmit", "--emitDeclarationOnly", "false"]);
run("publint", ["--strict"]);
// The package is ES modules only, and a .wasm file has no types.
const engines = ["tabletide.wasm", "tabletide-full.wasm"];
run("attw", ["--pack", "--profile", "esm-only", "--format", "ascii", "--exclude-entrypoints", ...engines]);
run("eslint", ["--max-warnings", "0", "."]);
run("prettier", ["--check", "--log-level", "warn", "."]);
