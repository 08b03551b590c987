// Installs what the other scripts need, where it is missing. Tools go into the user's cache folder.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, readdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));
export const WASM_TARGET = "wasm32-unknown-unknown";
export const FOR_WASM = ["--no-default-features", "--target", WASM_TARGET];
export const binary = join(
  root,
  "target",
  "release",
  process.platform === "win32" ? "tabletide.exe" : "tabletide",
);
export const HAS_WEBKITGTK = process.platform === "linux";
export const tools = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "tabletide");
const CONDA_RUST = "1.96.0";

/**
 * Runs a command in the project's folder, and ends this process if it fails.
 * @param {string} command
 * @param {string[]} args
 * @param {Record<string, string>} [env]
 * @returns {void}
 */
export function run(command, args, env = {}) {
  const { status, error } = spawnSync(command, args, optionsWith(env));
  exitIfFailed(command, args, status, error);
}

/**
 * The same, while other work goes on.
 * @param {string} command
 * @param {string[]} args
 * @returns {Promise<void>}
 */
export async function runBeside(command, args) {
  const child = spawn(command, args, optionsWith({}));
  await once(child, "exit").then(
    ([status]) => exitIfFailed(command, args, status),
    (error) => exitIfFailed(command, args, null, error),
  );
}

/** @param {Record<string, string>} env @returns {import("node:child_process").SpawnOptions} */
const optionsWith = (env) => ({ cwd: root, stdio: "inherit", env: { ...process.env, ...env } });

/** @param {string} command @param {string[]} args @param {number | null} status @param {Error} [error] @returns {void} */
function exitIfFailed(command, args, status, error) {
  if (status === 0) return;
  console.error(`${command} ${args.join(" ")} failed${error ? `: ${error.message}` : ""}`);
  process.exit(status ?? 1);
}

/**
 * @param {...string} names
 * @returns {string | undefined} The path of the first of these programs that is on the PATH.
 */
export function which(...names) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
}

/** @param {string} folder @returns {void} */
function putFirstOnPath(folder) {
  process.env.PATH = `${folder}${delimiter}${process.env.PATH}`;
}

/** @returns {void} */
function setUpPackages() {
  const installed = join(root, "node_modules", ".package-lock.json");
  if (
    !existsSync(installed) ||
    statSync(installed).mtimeMs < statSync(join(root, "package-lock.json")).mtimeMs - 1000
  ) {
    run("npm", ["ci", "--ignore-scripts", "--no-audit", "--no-fund"]);
  }
  putFirstOnPath(join(root, "node_modules", ".bin"));
}

/** @returns {boolean} */
function hasWasmTarget() {
  const { stdout } = spawnSync("rustc", ["--print", "target-libdir", "--target", WASM_TARGET], {
    encoding: "utf8",
  });
  return Boolean(stdout) && existsSync(stdout.trim());
}

/** @returns {void} */
function setUpRust() {
  const condaRust = join(tools, `rust-${CONDA_RUST}`);
  if (hasWasmTarget()) return;
  if (!existsSync(join(condaRust, "bin", "cargo"))) {
    spawnSync("rustup", ["target", "add", WASM_TARGET], { stdio: "inherit", timeout: 180_000 });
    if (hasWasmTarget()) return;
    if (!which("micromamba")) {
      throw new Error(`Install Rust 1.95 or later with rustup, then run: rustup target add ${WASM_TARGET}`);
    }
    const packages = [`rust=${CONDA_RUST}`, `rust-std-${WASM_TARGET}=${CONDA_RUST}`];
    run("micromamba", ["create", "-y", "-p", condaRust, "-c", "conda-forge", ...packages]);
  }
  putFirstOnPath(join(condaRust, "bin"));
}

/** The command-line tool has to be of exactly the library's version. @returns {void} */
function setUpBindgen() {
  const version = /name = "wasm-bindgen"\r?\nversion = "(.+)"/.exec(
    readFileSync(join(root, "Cargo.lock"), "utf8"),
  )[1];
  const folder = join(tools, `wasm-bindgen-${version}`);
  if (!existsSync(join(folder, "bin", "wasm-bindgen"))) {
    run("cargo", ["install", "--locked", "wasm-bindgen-cli", "--version", version, "--root", folder]);
  }
  putFirstOnPath(join(folder, "bin"));
}

/** @returns {void} */
export function setUpBuild() {
  setUpPackages();
  setUpRust();
  setUpBindgen();
}

/**
 * Puts programs' paths in the environment. As root on Debian, installs `packages` if one is missing.
 * @param {() => Record<string, string | undefined>} find Gives the path for each variable.
 * @param {string[]} packages
 * @param {string} advice
 * @returns {void}
 */
function setUpPrograms(find, packages, advice) {
  const isComplete = () => Object.values(find()).every(Boolean);
  if (!isComplete() && which("apt-get") && process.getuid?.() === 0) {
    run("apt-get", ["update", "-qq"]);
    run("apt-get", ["install", "-y", "-qq", ...packages], { DEBIAN_FRONTEND: "noninteractive" });
  }
  if (!isComplete()) throw new Error(advice);
  Object.assign(process.env, find());
}

/** Sets `CHROMIUM` and `CHROMEDRIVER`, unless the user has. @returns {void} */
export function setUpBrowser() {
  setUpPrograms(
    () => ({
      CHROMIUM: process.env.CHROMIUM ?? which("chromium", "chromium-browser", "google-chrome"),
      CHROMEDRIVER: process.env.CHROMEDRIVER ?? which("chromedriver"),
    }),
    ["chromium", "chromium-driver"],
    "Install Chromium and its driver, or set CHROMIUM and CHROMEDRIVER to their paths",
  );
}

/** Debian keeps it off the PATH, in a folder named after the architecture. @returns {string | undefined} */
function findMiniBrowser() {
  return readdirSync("/usr/lib")
    .map((folder) => join("/usr/lib", folder, "webkit2gtk-4.1", "MiniBrowser"))
    .find(existsSync);
}

/** Sets `FIREFOX` and, on Linux, `MINIBROWSER`, unless the user has. @returns {void} */
export function setUpOtherBrowsers() {
  setUpPrograms(
    () => ({ FIREFOX: process.env.FIREFOX ?? which("firefox-esr", "firefox") }),
    ["firefox-esr"],
    "Install Firefox, or set FIREFOX to its path",
  );
  if (!HAS_WEBKITGTK) return;
  setUpPrograms(
    () => ({ MINIBROWSER: process.env.MINIBROWSER ?? findMiniBrowser(), XVFB_RUN: which("xvfb-run") }),
    ["webkit2gtk-driver", "xvfb", "xauth"],
    "Install xvfb-run and WebKitGTK, and set MINIBROWSER to the path of its MiniBrowser",
  );
}
