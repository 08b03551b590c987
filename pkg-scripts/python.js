// Python with Tablestore's SDK, for the tests. It goes into the user's cache folder.

import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { run, tools } from "./setup.js";

const SDK_VERSION = "6.4.8";

/** @returns {string} The interpreter's path. */
export function setUpPython() {
  const folder = join(tools, `python-tablestore-${SDK_VERSION}`);
  const python = join(folder, process.platform === "win32" ? "Scripts" : "bin", "python");
  // Written last, so that an interrupted installation starts again.
  const marker = join(folder, "installed");
  if (!existsSync(marker)) {
    run("python3", ["-m", "venv", "--clear", folder]);
    run(python, ["-m", "pip", "install", "--quiet", `tablestore==${SDK_VERSION}`]);
    writeFileSync(marker, "");
  }
  return python;
}
