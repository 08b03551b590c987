// Builds the npm package into dist/, and the server into target/release/. With --profiling, function
// names stay in for a profiler. With --package-only, the server is left out.

import {
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join, resolve } from "node:path";

import { FOR_WASM, WASM_TARGET, binary, root, run, runBeside, setUpBuild } from "./setup.js";

const isProfiling = process.argv.includes("--profiling");
const generated = join(root, "src", "js", "generated");
const dist = join(root, "dist");
// A build that fails leaves dist/ as it was.
const staging = join(generated, "dist");

const targets = resolve(root, process.env.CARGO_TARGET_DIR ?? "target");

/**
 * Leaves the engine in `staging` as `name`.wasm.
 * @param {string} name @param {string} profile @param {string} features
 * @returns {Promise<string>} The flag that has esbuild take its glue.
 */
async function buildEngine(name, profile, features) {
  // Named here and not in Cargo.toml: beside an rlib, Cargo would skip link-time optimisation.
  const kind = ["--lib", "--crate-type", "cdylib"];
  await runBeside("cargo", [
    "rustc",
    "--locked",
    "--profile",
    profile,
    ...kind,
    ...FOR_WASM,
    "--features",
    features,
  ]);
  const [module, folder] = [join(targets, WASM_TARGET, profile, "tabletide.wasm"), join(generated, name)];
  const optimized = join(folder, isProfiling ? "named.wasm" : "stripped.wasm");
  if (!existsSync(optimized) || statSync(optimized).mtimeMs < statSync(module).mtimeMs) {
    await runBeside("wasm-bindgen", [
      module,
      "--target",
      "no-modules",
      "--no-typescript",
      "--out-dir",
      folder,
    ]);
    const names = isProfiling ? "--debuginfo" : "--strip-debug";
    // Browsers compile a function at a time, on first use, so merging large ones only delays them.
    const inlining = "--one-caller-inline-max-function-size=60";
    // Like functions side by side compress better.
    const passes = ["-O2", inlining, "--reorder-functions-by-name", names];
    await runBeside("wasm-opt", [join(folder, "tabletide_bg.wasm"), ...passes, "-o", optimized]);
  }
  copyFileSync(optimized, join(staging, `${name}.wasm`));

  // The glue holds its instance in a variable. As a function, it can serve a new one after a trap.
  const glue = readFileSync(join(folder, "tabletide.js"), "utf8");
  writeFileSync(
    join(folder, "glue.js"),
    `export default function createGlue() {\n${glue}\nreturn wasm_bindgen;\n}\n`,
  );
  return `--alias:#glue=./src/js/generated/${name}/glue.js`;
}

/** @param {...string} args @returns {void} */
function esbuild(...args) {
  run("esbuild", [...args, "--format=esm", `--outdir=${staging}`, "--log-level=warning"]);
}

/** @param {string} name @param {string} glue @param {Record<string, string>} entries By the prefix of their output. @returns {void} */
function bundle(name, glue, entries) {
  for (const host of ["browser", "node"]) {
    esbuild(
      ...Object.entries(entries).map(([prefix, source]) => `${prefix}${host}=src/js/${source}`),
      `--alias:#host=./src/js/${host}.ts`,
      glue,
      `--define:WASM_FILE="./${name}.wasm"`,
      ...["--bundle", "--target=es2022", "--external:node:*"],
      ...(isProfiling ? [] : ["--minify-syntax", "--minify-whitespace"]),
    );
  }
}

/** @returns {Promise<void>} */
async function buildServer() {
  await runBeside("cargo", ["build", "--locked", "--release"]);
  const built = join(targets, "release", basename(binary));
  if (built === binary) return;
  mkdirSync(dirname(binary), { recursive: true });
  // A running server keeps its own file.
  rmSync(binary, { force: true });
  copyFileSync(built, binary);
}

setUpBuild();
rmSync(staging, { recursive: true, force: true });
mkdirSync(staging, { recursive: true });
// An engine is optimised on one core, so all are built at once.
const [core, full, edge] = await Promise.all([
  buildEngine("tabletide", "wasm", ""),
  buildEngine("tabletide-full", "wasm-full", "full"),
  buildEngine("tabletide-edge", "wasm-edge", "edge"),
  process.argv.includes("--package-only") || buildServer(),
]);
bundle("tabletide", core, { "": "index.ts", "sas-": "sas.ts" });
bundle("tabletide-full", full, { "full-": "index.ts" });
esbuild("src/js/react.ts", `--banner:js="use client";`);
esbuild("testing-node=src/js/testing.ts", "--bundle", "--external:node:*");
esbuild("edge=src/js/edge/index.ts", edge, "--bundle", "--external:cloudflare:*", "--external:*.wasm");
cpSync(join(root, "pkg-scripts", "edge-template"), join(staging, "edge-template"), { recursive: true });
writeFileSync(
  join(generated, "glue.d.ts"),
  'export default function createGlue(): import("../instance.js").Glue;\n',
);
run("tsc", ["--outDir", join(staging, "types")]);
rmSync(dist, { recursive: true, force: true });
renameSync(staging, dist);
