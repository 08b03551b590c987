// Runs every test: Rust natively, Rust in Chromium, and the packed package in Node and three browsers.

import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { FOR_WASM, root, run, setUpBrowser, setUpBuild, setUpOtherBrowsers } from "./setup.js";

setUpBuild();
setUpBrowser();
setUpOtherBrowsers();
run("node", ["pkg-scripts/build.js"]);
// The native host has no Rust tests, and would take two more builds of the whole service.
run("cargo", ["test", "--locked", "--no-default-features", "--features", "tablestore,edge", "--tests"]);

const capabilities = join(root, "src", "js", "generated", "webdriver.json");
const quiet = [
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];
const args = ["--disable-gpu", "--disable-quic", ...quiet];
writeFileSync(capabilities, JSON.stringify({ "goog:chromeOptions": { binary: process.env.CHROMIUM, args } }));
run("cargo", ["test", "--locked", ...FOR_WASM, "--test", "web"], {
  CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUNNER: "wasm-bindgen-test-runner",
  WASM_BINDGEN_TEST_WEBDRIVER_JSON: capabilities,
  WASM_BINDGEN_TEST_TIMEOUT: "120",
});

const files = readdirSync(join(root, "tests", "js")).filter((file) => file.endsWith(".test.js"));
run("node", [
  "--test",
  "--test-concurrency=2",
  "--test-reporter=spec",
  ...files.map((file) => `tests/js/${file}`),
]);
