// Firefox and WebKitGTK with storage on disk. Neither needs a driver: the page asks for its work.

import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";

/** Each gives the command that opens `url`, with its profile in `folder`. */
export const commands = {
  Firefox(folder, url) {
    // With no names to resolve, it cannot call home.
    writeFileSync(join(folder, "user.js"), 'user_pref("network.dns.disabled", true);');
    return [process.env.FIREFOX, "--headless", "--no-remote", "--profile", folder, url];
  },
  WebKitGTK: (_, url) => [process.env.XVFB_RUN, "--auto-servernum", process.env.MINIBROWSER, url],
};

/**
 * Opens behaviour.html. `run(topic, name)` gives the errors of that case.
 * @param {keyof commands} browser
 * @param {string} site The URL of `serveSite`.
 */
export async function launch(browser, site) {
  const asks = new EventEmitter();
  const server = createServer(async (request, response) => {
    response.setHeader("access-control-allow-origin", site);
    asks.emit("ask", await json(request), response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const folder = mkdtempSync(join(tmpdir(), "tabletide-browser-"));
  const url = `${site}/tests/packaging/behaviour.html?port=${server.address().port}`;
  const [command, ...args] = commands[browser](folder, url);
  const homes = ["HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"];
  const child = spawn(command, args, {
    env: { ...process.env, ...Object.fromEntries(homes.map((name) => [name, folder])) },
    stdio: ["ignore", "ignore", "pipe"],
    // A group of its own, to be ended with its X server and its content processes.
    detached: true,
  });
  let log = "";
  child.stderr.on("data", (text) => (log += text));
  const closed = once(child, "close");
  const stop = () => child.exitCode === null && process.kill(-child.pid, "SIGTERM");
  process.once("exit", stop);

  const ended = closed.then(() => Promise.reject(new Error(`${browser} has ended: ${log}`)));
  const nextAsk = () => Promise.race([once(asks, "ask"), ended]);
  let asked = nextAsk();
  return {
    async run(topic, name) {
      // A case that timed out is still waited for, so that its result is not taken for this one's.
      asked = asked.then(([, response]) => (response.end(JSON.stringify([topic, name])), nextAsk()));
      return (await asked)[0];
    },
    async quit() {
      process.off("exit", stop);
      stop();
      await closed;
      server.close().closeAllConnections();
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
