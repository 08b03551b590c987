// Builds the fuzzer and runs it: `npm run test:fuzz -- [SECONDS] [TARGET...]`. It needs a C++ compiler.
// To replay what it has found, give the file in the place of SECONDS, and its target.

import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { root, run } from "../../pkg-scripts/setup.js";

const TARGETS = "calls tokens sql azure tablestore plainBuffer wire answer rows export lsm stored".split(" ");
const COVERAGE = ["level=3", "inline-8bit-counters", "pc-table", "trace-compares"];
const LIMITS = ["-rss_limit_mb=2048", "-timeout=20", "-max_len=16384"];

const [first = "120", ...chosen] = process.argv.slice(2);
const output = resolve(root, process.env.CARGO_TARGET_DIR ?? "target/fuzz");
const host = spawnSync("rustc", ["--print", "host-tuple"], { encoding: "utf8" }).stdout.trim();
const flags = COVERAGE.map((option) => `-Cllvm-args=-sanitizer-coverage-${option}`);

// With a target named, build scripts and macros are left without the flags.
run("cargo", ["build", "--locked", "--manifest-path", "tests/fuzz/Cargo.toml", "--target", host], {
  CARGO_TARGET_DIR: output,
  RUSTFLAGS: ["--cfg fuzzing", "-Cpasses=sancov-module", ...flags].join(" "),
});

for (const target of chosen.length > 0 ? chosen : TARGETS) {
  const [binary, folder] = [join(output, host, "debug", "tabletide-fuzz"), join(output, target)];
  const [env, found] = [{ FUZZ_TARGET: target, FUZZ_FOLDER: folder }, join(folder, "found")];
  if (Number.isNaN(Number(first))) {
    run(binary, [...LIMITS, first], { ...env, FUZZ_VERBOSE: "1", RUST_BACKTRACE: "1" });
    continue;
  }
  rmSync(found, { recursive: true, force: true });
  mkdirSync(found, { recursive: true });
  const options = [...LIMITS, `-max_total_time=${first}`, `-artifact_prefix=${found}/`, "-verbosity=0"];
  run(binary, [...options, "-print_final_stats=1", join(folder, "corpus")], env);
  for (const name of readdirSync(found)) {
    console.error(`${target} fails on ${join(found, name)}`);
    process.exitCode = 1;
  }
}
