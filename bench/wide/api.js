// The places where the JavaScript API runs.

import { connect } from "../../dist/full-node.js";
import { signSas } from "../../dist/sas-node.js";
import { Profile } from "../../pkg-scripts/chromium.js";
import { EdgeServer, Server } from "../../pkg-scripts/server.js";
import { setUpOtherBrowsers } from "../../pkg-scripts/setup.js";
import { launch } from "../../tests/js/packaging/browsers.js";
import { measure, operations } from "../page/wide/operations.js";
import { shapes, tablesOf } from "../page/wide/shapes.js";
import { Subject } from "../page/wide/subject.js";

/** @typedef {import("./index.js").Interface} Interface */

/** @returns {Promise<{ url: string, token: string }>} A new server for a device to sync with. */
async function syncTarget({ shape, defer }) {
  const server = await new Server(["--cors-origin", "*"]).start();
  defer(() => server.remove());
  await (await connect(server.url, { ...server.owner, tables: tablesOf(shapes[shape]) })).close();
  const token = await signSas({
    ...server.owner,
    table: "rows",
    permissions: "raud",
    expiresInSeconds: 7200,
  });
  return { url: server.url, token };
}

/** @param {{ online?: boolean }} shape @returns {string[]} */
const namesFor = ({ online }) => Object.keys(operations).filter((name) => online || !name.startsWith("send"));

/** @param {(run: object, setup: object) => Promise<(request: unknown[]) => Promise<object>>} start @returns {Interface} */
function inBrowser(start) {
  return async (run) => {
    const { shape, rows } = run;
    const setup = { shape, rows, access: shapes[shape].online && (await syncTarget(run)) };
    const send = await start(run, setup);
    const take = async (...request) => {
      const { result, error } = await send(request);
      if (error) throw new Error(error);
      return result;
    };
    await take("begin", setup);
    return { names: namesFor(shapes[shape]), measure: (name) => take("measure", name) };
  };
}

/** @returns {Promise<import("playwright-core").Page>} The one tab of a new Chromium. */
function newTab({ site, defer }) {
  const profile = new Profile();
  defer(() => profile.remove());
  return profile.tab(site);
}

const toPage = (page) => (request) =>
  page.evaluate(async (request) => (await import("/wide/steps.js")).answer(request), request);

const toWorker = (page) => (request) =>
  page.evaluate((request) => {
    const worker = (globalThis.worker ??= new Worker("/wide/worker.js", { type: "module" }));
    worker.postMessage(request);
    return new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data)));
  }, request);

/** @param {typeof Server} Kind @param {string[]} flags @param {string[]} [lacks] @returns {Interface} */
function connected(Kind, flags, lacks = []) {
  return async ({ shape, rows, defer }) => {
    const server = await new Kind(["--dev", ...flags]).start();
    defer(() => server.remove());
    const subject = new Subject(({ tables }) => connect(server.url, { ...server.owner, tables }), {
      shape,
      rows,
    });
    await subject.open();
    return {
      names: namesFor({}).filter((name) => !lacks.includes(name)),
      measure: (name) => measure(name, subject),
    };
  };
}

/** @type {Record<string, Interface>} */
export const api = {
  page: inBrowser(async (run) => toPage(await newTab(run))),
  worker: inBrowser(async (run) => toWorker(await newTab(run))),
  server: connected(Server, []),
  edge: connected(EdgeServer, ["--shards", "4"], ["import, a row"]),
  "two-tabs": inBrowser(async (run, setup) => {
    const other = await newTab(run);
    await toPage(other)(["begin", setup]);
    await toPage(other)(["keepBusy"]);
    const page = await other.context().newPage();
    await page.goto(run.site);
    return toPage(page);
  }),
  "slow-cpu": inBrowser(async (run) => {
    const page = await newTab(run);
    const devtools = await page.context().newCDPSession(page);
    await devtools.send("Emulation.setCPUThrottlingRate", { rate: 4 });
    return toPage(page);
  }),
  firefox: inBrowser(async ({ site, defer }) => {
    if (!process.env.FIREFOX) setUpOtherBrowsers();
    const browser = await launch("Firefox", site);
    defer(() => browser.quit());
    return (request) => browser.run(...request);
  }),
};
