// The demo's front page and its flights, as `npm start` serves them.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { Profile } from "../../pkg-scripts/chromium.js";
import { root } from "../../pkg-scripts/setup.js";
import { serveDemo } from "../../pkg-scripts/start.js";

const flights = JSON.parse(
  readFileSync(join(root, "node_modules/vega-datasets/data/flights-20k.json"), "utf8"),
);
const profile = new Profile();
after(() => profile.remove());

/** Each test has its own port, and so its own storage. */
async function demo(t) {
  const { url, server, close } = await serveDemo({ port: "0" });
  t.after(async () => {
    await Promise.all(
      profile.context
        ?.pages()
        .filter((page) => page.url().startsWith(url))
        .map((page) => page.close()) ?? [],
    );
    await close();
    await server.remove();
  });
  return { url, server };
}

async function visit(t) {
  const page = await profile.tab(`${(await demo(t)).url}/flights/`);
  await shows(page, "#summary", /^0 flights/);
  return page;
}

const shows = (page, selector, hasText) => page.locator(selector, { hasText }).waitFor();
const column = (page, number) => page.locator(`#rows td:nth-child(${number})`).allTextContents();

async function load(page) {
  await page.click("#load");
  await shows(page, "#summary", /^20,000 flights/);
}

async function devices(t) {
  const { url, server } = await demo(t);
  const page = await profile.tab(url);
  const [phone, tablet] = ["Phone", "Tablet"].map((name) => page.getByRole("region", { name }));
  for (const device of [phone, tablet]) await shows(device, ".status", "In sync · 0 pending");
  return { page, server, phone, tablet };
}

const toggle = (device, name) => device.getByRole("switch", { name }).click();
const button = (device, name) => device.getByRole("button", { name });
const hasJob = (device, title, checked = false) =>
  device.getByRole("checkbox", { name: `Done: ${title}`, exact: true, checked }).waitFor();

async function enter(device, label, text) {
  await device.getByLabel(label).fill(text);
  await device.getByLabel(label).press("Enter");
}

test("adds, ticks, renames, counts and deletes by keyboard alone, and the other device follows", async (t) => {
  const { page, phone, tablet } = await devices(t);
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  // Past three links and two switches.
  await press(...Array(6).fill("Tab"), ..."Pump", "Enter");
  await hasJob(tablet, "Pump");
  await press("Tab", "Tab", "Space");
  await hasJob(tablet, "Pump", true);
  await press("Tab", ..."Oops", "Escape", "End", ..."s", "Enter");
  await hasJob(tablet, "Pumps", true);
  await press("Tab", "Enter", "Enter");
  await shows(tablet, "button", "2 visits");
  await press("Tab", "Enter");
  await shows(tablet, ".empty", "No jobs");
  await phone.getByLabel("New job").and(page.locator(":focus")).waitFor();
});

test("queues writes while offline and over a reload, and merges them", async (t) => {
  const { page, phone, tablet } = await devices(t);
  await enter(phone, "New job", "Valve");
  await hasJob(tablet, "Valve");
  for (const device of [phone, tablet]) {
    await shows(device, ".status", "In sync · 0 pending");
    await toggle(device, "Offline");
    await button(device, "visit").click();
  }
  await phone.getByLabel("Done").check();
  await enter(tablet, "Title", "Valve 12");
  for (const device of [phone, tablet]) await shows(device, ".status", "Offline · 2 pending");
  await toggle(phone, "Offline");
  await shows(phone, ".status", "In sync · 0 pending");
  await hasJob(phone, "Valve", true);
  await hasJob(tablet, "Valve 12", false);
  await page.reload();
  for (const device of [phone, tablet]) {
    await hasJob(device, "Valve 12", true);
    await shows(device, "button", "2 visits");
  }
});

test("shows rejected writes, to retry or discard, and stored markup as text", async (t) => {
  const { page, phone, tablet } = await devices(t);
  const title = '<b title="x">Pump</b>';
  await toggle(phone, "Read-only");
  await enter(phone, "New job", title);
  await shows(phone, ".rejected li", `Adding “${title}” was rejected: adding a row needs the permission a`);
  await shows(phone, ".empty", "No jobs");
  await toggle(phone, "Read-only");
  await button(phone, "Retry").click();
  await hasJob(tablet, title);
  await phone.locator(".rejected li").waitFor({ state: "detached" });
  assert.deepEqual(
    [await tablet.getByLabel("Title", { exact: true }).inputValue(), await page.locator("b").count()],
    [title, 0],
  );

  await toggle(tablet, "Offline");
  await enter(tablet, /^Title$/, "Late");
  await enter(phone, /^Title$/, "Early");
  await hasJob(phone, "Early");
  await shows(phone, ".status", "In sync · 0 pending");
  await toggle(tablet, "Offline");
  await shows(tablet, ".rejected li", "Renaming to “Late” was rejected");
  await hasJob(tablet, "Early");
  await button(tablet, "Retry").click();
  await shows(tablet, ".error", /\w/);
  await button(tablet, "Discard").click();
  await tablet.locator(".rejected li").waitFor({ state: "detached" });
});

test("keeps what is being typed when the other device changes the job", async (t) => {
  const { phone, tablet } = await devices(t);
  await enter(phone, "New job", "Valve");
  await hasJob(tablet, "Valve");
  await phone.getByLabel("Title").fill("Half a tit");
  await button(tablet, "visit").dispatchEvent("click");
  await shows(phone, "button", "1 visit");
  await phone.page().keyboard.type("le\n");
  await hasJob(tablet, "Half a title");
});

test("works while the server is down, and catches up", async (t) => {
  const { server, phone, tablet } = await devices(t);
  await server.stop("SIGKILL");
  await enter(phone, "New job", "Survey");
  await shows(phone, ".status", "No connection · 1 pending");
  await hasJob(phone, "Survey");
  await server.start();
  await hasJob(tablet, "Survey");
});

test("gives tokens for one partition, and lets only its own origin call the server", async (t) => {
  const { url, server } = await demo(t);
  const token = new URLSearchParams(await (await fetch(`${url}/api/token`)).text());
  assert.deepEqual(
    ["tn", "spk", "epk"].map((name) => token.get(name)),
    ["jobs", "north", "north"],
  );
  const allowed = async (origin) =>
    (await fetch(new URL("/_health", server.url), { headers: { origin } })).headers.has(
      "access-control-allow-origin",
    );
  const origins = [url, url.replace("127.0.0.1", "localhost"), "http://127.0.0.1"];
  assert.deepEqual(await Promise.all(origins.map(allowed)), [true, true, false]);
});

test("links the front page to the others", async (t) => {
  const { page, phone } = await devices(t);
  for (const [name, heading] of [
    ["console", "Tabletide console"],
    ["field app", "Field jobs"],
  ]) {
    await page.getByRole("link", { name }).click();
    await shows(page, "h1", heading);
    await page.goBack();
  }
  await page.getByRole("link", { name: "flights" }).click();
  await shows(page, "#summary", /^0 flights/);
  await page.getByRole("link", { name: "two devices" }).click();
  await shows(phone, ".status", "In sync");
});

test("loads, filters, orders and pages by keyboard alone", async (t) => {
  const page = await visit(t);
  for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await shows(page, "#summary", /^20,000 flights in [\d.]+ ms$/);
  // From, To, delay, distance, order, and then the button.
  for (const text of ["", "sfo", "10", "500", "Most delay"]) {
    await page.keyboard.type(text);
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
  const delays = flights
    .filter(({ destination, delay, distance }) => destination === "SFO" && delay >= 10 && distance >= 500)
    .map(({ delay }) => String(delay))
    .sort((a, b) => b - a);
  await shows(page, "#summary", new RegExp(`^${delays.length} flights`));
  await shows(page, "#plan", "index: byDestination");
  assert.deepEqual(await column(page, 4), delays.slice(0, 15));
  for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await shows(page, "#page", "Page 2 of");
  assert.deepEqual(await column(page, 4), delays.slice(15, 30));
  for (const key of ["Shift+Tab", "Enter"]) await page.keyboard.press(key);
  await shows(page, "#page", "Page 1 of");
  assert.deepEqual(await column(page, 4), delays.slice(0, 15));
});

test("keeps the flights over a reload and a restart, until they are deleted", async (t) => {
  let page = await visit(t);
  await load(page);
  await page.reload();
  await shows(page, "#summary", /^20,000 flights/);
  const url = page.url();
  await profile.quit();
  page = await profile.tab(url);
  await shows(page, "#summary", /^20,000 flights/);
  const other = await profile.tab(url);
  await shows(other, "#summary", /^20,000 flights/);
  const fetched = await page.evaluate(() => performance.getEntriesByType("resource").map(({ name }) => name));
  assert.ok(!fetched.some((name) => name.includes("/data/")));

  await page.click("#delete");
  await shows(page, "#summary", /^0 flights/);
  await page.reload();
  await shows(page, "#stored", "No flights stored");
  await other.click("#next");
  await shows(other, "#stored", "No flights stored");
});

test("resumes a load that was interrupted", async (t) => {
  const page = await visit(t);
  await page.evaluate(() => {
    const { add } = IDBObjectStore.prototype;
    IDBObjectStore.prototype.add = function (...args) {
      if (document.querySelector("progress").value < 7000) return add.apply(this, args);
      throw new DOMException("", "QuotaExceededError");
    };
  });
  await page.click("#load");
  await shows(page, "#error", "no more storage space");
  await shows(page, "#stored", /^7,000 of 20,000/);
  await page.addInitScript(() => {
    window.steps = new Set();
    new MutationObserver(() => window.steps.add(document.querySelector("progress")?.value)).observe(
      document,
      { subtree: true, attributes: true },
    );
  });
  await page.reload();
  await shows(page, "#summary", /^20,000 flights/);
  const steps = await page.evaluate(() => [...window.steps].filter(Boolean));
  assert.deepEqual(
    steps,
    Array.from({ length: 14 }, (_, step) => 7000 + 1000 * step),
  );
});

test("shows stored markup as text", async (t) => {
  const page = await visit(t);
  const origin = "<b>SFO</b>";
  await page.route("**/data/*", (route) => route.fulfill({ json: [{ ...flights[0], origin }] }));
  await page.click("#load");
  await shows(page, "#summary", /^1 flight /);
  assert.deepEqual(await column(page, 2), [origin]);
});

test("says why it cannot use a port", async (t) => {
  const { url } = await demo(t);
  for (const [PORT, message] of [
    [new URL(url).port, /^Port \d+ is taken/],
    ["http", /^PORT must be a number/],
  ]) {
    const options = { cwd: root, env: { PORT }, encoding: "utf8", timeout: 30_000 };
    const { status, stderr } = spawnSync(process.execPath, ["pkg-scripts/start.js"], options);
    assert.match(stderr, message);
    assert.equal(status, 1);
  }
});
