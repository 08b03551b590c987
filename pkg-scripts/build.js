// Builds the npm package into dist/, and the server into target/release/. With --profiling, function
// names stay in for a profiler.

import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";

import { FOR_WASM, WASM_TARGET, binary, root, run, setUpBuild } from "./setup.js";

const isProfiling = process.argv.includes("--profiling");
const generated = join(root, "src", "js", "generated");
const dist = join(root, "dist");

setUpBuild();
// Named here and not in Cargo.toml: beside an rlib, Cargo would skip link-time optimisation.
run("cargo", ["rustc", "--locked", "--profile", "wasm", "--lib", "--crate-type", "cdylib", ...FOR_WASM]);
const targets = resolve(root, process.env.CARGO_TARGET_DIR ?? "target");
const module = join(targets, WASM_TARGET, "wasm", "tabletide.wasm");
run("wasm-bindgen", [module, "--target", "no-modules", "--no-typescript", "--out-dir", generated]);

// The glue holds its instance in a variable. As a function, it can serve a new one after a trap.
const glue = readFileSync(join(generated, "tabletide.js"), "utf8");
writeFileSync(
  join(generated, "glue.js"),
  `export default function createGlue() {\n${glue}\nreturn wasm_bindgen;\n}\n`,
);
writeFileSync(
  join(generated, "glue.d.ts"),
  'export default function createGlue(): import("../instance.js").Glue;\n',
);

rmSync(dist, { recursive: true, force: true });
mkdirSync(dist);
const names = isProfiling ? "--debuginfo" : "--strip-debug";
// Browsers compile a function at a time, on first use, so merging large ones only delays them.
const passes = ["-O2", "--one-caller-inline-max-function-size=60", names];
run("wasm-opt", [join(generated, "tabletide_bg.wasm"), ...passes, "-o", join(dist, "tabletide.wasm")]);
for (const host of ["browser", "node"]) {
  run("esbuild", [
    ...[`${host}=src/js/index.ts`, `sas-${host}=src/js/sas.ts`, `--alias:#host=./src/js/${host}.ts`],
    ...[
      "--bundle",
      "--format=esm",
      "--target=es2022",
      "--external:node:*",
      "--outdir=dist",
      "--log-level=warning",
    ],
    ...(isProfiling ? [] : ["--minify-syntax", "--minify-whitespace"]),
  ]);
}
run("tsc", []);

run("cargo", ["build", "--locked", "--release"]);
const built = join(targets, "release", basename(binary));
if (built !== binary) {
  mkdirSync(dirname(binary), { recursive: true });
  // A running server keeps its own file.
  rmSync(binary, { force: true });
  copyFileSync(built, binary);
}
