// Builds the npm package into dist/, and the server into target/release/. With --profiling, function
// names stay in for a profiler. With --package-only, the server is left out.

import { copyFileSync, cpSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";

import { FOR_WASM, WASM_TARGET, binary, root, run, setUpBuild } from "./setup.js";

const isProfiling = process.argv.includes("--profiling");
const generated = join(root, "src", "js", "generated");
const dist = join(root, "dist");
// A build that fails leaves dist/ as it was.
const staging = join(generated, "dist");

const targets = resolve(root, process.env.CARGO_TARGET_DIR ?? "target");

/** Leaves the engine in `staging` as `name`.wasm, and its glue in `generated`. */
function buildEngine(name, profile, features) {
  // Named here and not in Cargo.toml: beside an rlib, Cargo would skip link-time optimisation.
  const kind = ["--lib", "--crate-type", "cdylib"];
  run("cargo", ["rustc", "--locked", "--profile", profile, ...kind, ...FOR_WASM, "--features", features]);
  const module = join(targets, WASM_TARGET, profile, "tabletide.wasm");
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

  const names = isProfiling ? "--debuginfo" : "--strip-debug";
  // Browsers compile a function at a time, on first use, so merging large ones only delays them.
  const passes = ["-O2", "--one-caller-inline-max-function-size=60", names];
  run("wasm-opt", [join(generated, "tabletide_bg.wasm"), ...passes, "-o", join(staging, `${name}.wasm`)]);
}

function bundle(name, entries) {
  for (const host of ["browser", "node"]) {
    run("esbuild", [
      ...Object.entries(entries).map(([prefix, source]) => `${prefix}${host}=src/js/${source}`),
      `--alias:#host=./src/js/${host}.ts`,
      "--alias:#glue=./src/js/generated/glue.js",
      `--define:WASM_FILE="./${name}.wasm"`,
      ...[
        "--bundle",
        "--format=esm",
        "--target=es2022",
        "--external:node:*",
        `--outdir=${staging}`,
        "--log-level=warning",
      ],
      ...(isProfiling ? [] : ["--minify-syntax", "--minify-whitespace"]),
    ]);
  }
}

setUpBuild();
rmSync(staging, { recursive: true, force: true });
mkdirSync(staging, { recursive: true });
buildEngine("tabletide", "wasm", "");
bundle("tabletide", { "": "index.ts", "sas-": "sas.ts" });
buildEngine("tabletide-full", "wasm-full", "full");
bundle("tabletide-full", { "full-": "index.ts" });
run("esbuild", [
  "src/js/react.ts",
  "--format=esm",
  `--banner:js="use client";`,
  `--outdir=${staging}`,
  "--log-level=warning",
]);
run("esbuild", [
  "testing-node=src/js/testing.ts",
  "--bundle",
  "--format=esm",
  "--external:node:*",
  `--outdir=${staging}`,
  "--log-level=warning",
]);
buildEngine("tabletide-edge", "wasm-edge", "edge");
run("esbuild", [
  "edge=src/js/edge/index.ts",
  "--alias:#glue=./src/js/generated/glue.js",
  "--bundle",
  "--format=esm",
  "--external:cloudflare:*",
  "--external:*.wasm",
  `--outdir=${staging}`,
  "--log-level=warning",
]);
cpSync(join(root, "pkg-scripts", "edge-template"), join(staging, "edge-template"), { recursive: true });
run("tsc", ["--outDir", join(staging, "types")]);
rmSync(dist, { recursive: true, force: true });
renameSync(staging, dist);

if (process.argv.includes("--package-only")) process.exit();

run("cargo", ["build", "--locked", "--release"]);
const built = join(targets, "release", basename(binary));
if (built !== binary) {
  mkdirSync(dirname(binary), { recursive: true });
  // A running server keeps its own file.
  rmSync(binary, { force: true });
  copyFileSync(built, binary);
}
