// The console, on databases in the browser and on the demo's server.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { Double, Guid, PreciseDate, connect } from "tabletide";

import { Profile } from "../../pkg-scripts/chromium.js";
import { root } from "../../pkg-scripts/setup.js";
import {
  HOSTILE,
  assertFitsWidth,
  assertNoMarkup,
  button,
  control,
  openTab,
  press,
  shows,
  startDemo,
  tabTo,
} from "./www/demo.js";

const movies = JSON.parse(readFileSync(join(root, "node_modules/vega-datasets/data/movies.json"), "utf8"));
const profile = new Profile();
after(() => profile.remove());

const region = (page, name) => page.getByRole("region", { name, exact: true });
const link = (page, name) => page.getByRole("link", { name, exact: true });
const column = (page, number) => page.locator(`main td:nth-child(${number})`).allTextContents();
const reports = (parent, text) => shows(parent, "[role=status]", text);
const fails = (parent, text) => shows(parent, "[role=alert]", text);
const closes = (page) => page.locator("dialog").waitFor({ state: "detached" });

async function start(t) {
  const demo = await startDemo(t, profile);
  return { ...demo, page: await openTab(t, profile, `${demo.url}/console/`) };
}

async function signIn(page, method, secret) {
  await page.waitForFunction(() => document.querySelector("[type=url]")?.value);
  await control(page, "Sign in with").selectOption(method);
  await control(page, "Token or key").fill(secret);
  await button(page, "Connect").click();
}

/** The console on a server, with one more table, and a second client of that table. */
async function onServer(t, name, spec, rows) {
  const { page, server } = await start(t);
  const db = await connect(server.url, { ...server.owner, tables: { [name]: spec } });
  t.after(() => db.close());
  await db.table(name).putMany(rows);
  await signIn(page, "key", server.owner.key);
  await control(page, "Table").selectOption(name);
  return { page, server, table: db.table(name) };
}

async function activate(target) {
  await tabTo(target);
  await press(target.page(), "Enter");
}

async function runSql(page, text) {
  await control(page, "Statement").fill(text);
  await press(page, "Control+Enter");
}

test("on the sample, by keyboard alone,", async (t) => {
  const { page } = await start(t);
  await tabTo(control(page, "Name"));
  await press(page, ..."films", "Tab", "Tab", "Tab", "Space", "Enter");
  await reports(page, "3,201 rows");

  await t.test("filters, orders and pages", async () => {
    const scores = movies
      .filter((movie) => movie["Major Genre"] === "Drama" && movie["IMDB Rating"] >= 8)
      .map((movie) => movie["IMDB Rating"])
      .sort((a, b) => a - b)
      .map(String);
    await press(page, "Tab", ..."genre", "Tab", "Tab", ..."Drama");
    await activate(button(page, "Add condition"));
    await press(page, ..."score", "Tab", "Home", ...Array(5).fill("ArrowDown"), "Tab", "x", "Enter");
    await fails(page, "score: expected a number");
    await press(page, "Backspace", "8", "Enter");
    await reports(page, new RegExp(`^${scores.length} rows · read \\d+ from one partition`));
    await activate(button(page, "score"));
    await page.locator("[aria-sort=ascending] :focus").waitFor();
    const place = (await page.locator("th").allTextContents()).indexOf("score") + 1;
    assert.deepEqual(await column(page, place), scores.slice(0, 25));
    await activate(button(page, "Next"));
    await shows(page, "nav", "Page 2");
    assert.deepEqual(await column(page, place), scores.slice(25, 50));
  });

  await t.test("edits a row, and brings back an earlier version", async () => {
    await tabTo(page.locator("tbody button").first());
    await press(page, "ArrowDown", "Enter");
    const title = await control(page, "Value of title").inputValue();
    await tabTo(control(page, "Value of title"));
    await press(page, "Control+a", ..."Recut", "Enter");
    await shows(page, "tbody tr:nth-child(2):focus-within", "Recut");
    await press(page, "Enter");
    await activate(button(page, "History of title"));
    await shows(page, "dialog td", "Recut");
    assert.deepEqual(await page.locator("dialog td.value").allTextContents(), ["Recut", title]);
    await activate(button(page, "Use this").last());
    await activate(button(page, "Save"));
    await shows(page, "tbody tr:nth-child(2)", title);
  });

  await t.test("searches, with highlights and facets", async () => {
    const found = movies.filter((movie) => /\bspielberg\b/i.test(`${movie.Title} ${movie.Director}`));
    const inGenre = (genre) => found.filter((movie) => movie["Major Genre"] === genre).length;
    await activate(link(page, "Search"));
    await reports(page, "3,201 hits");
    await press(page, "Tab", ..."spielberg", "Enter");
    await reports(page, `${found.length} hits`);
    assert.deepEqual(await page.locator("mark").allTextContents(), Array(10).fill("Spielberg"));
    await tabTo(page.getByRole("checkbox", { name: `Drama ${inGenre("Drama")}` }));
    await press(page, "Space");
    await reports(page, new RegExp(`^${inGenre("Drama")} hits`));
    await page.locator(":checked:focus").waitFor();
    await page.getByRole("checkbox", { name: `Adventure ${inGenre("Adventure")}` }).waitFor();
  });

  await t.test("runs SQL, shows its plan, and takes the advice", async () => {
    const statement = "SELECT id FROM flights WHERE distance = 337";
    await activate(link(page, "SQL"));
    await runSql(page, "SELECT id FROM");
    await fails(page, "line 1, column 15");
    await runSql(page, statement);
    await shows(region(page, "Plan"), "pre", "read flights by full scan");
    await activate(link(page, "Advice"));
    await activate(button(page, "Add an index on distance").first());
    await reports(page, "by_distance is ready");
    await activate(link(page, "SQL"));
    await activate(button(page, "Plan only"));
    await shows(region(page, "Plan"), "pre", "read flights by index by_distance");
    await runSql(page, "DELETE FROM flights WHERE id < 3");
    await reports(page, "Changed 3 rows");
  });

  await t.test("charts heat, storage and latency, also on a phone in the dark", async () => {
    await activate(link(page, "Charts"));
    await page.getByRole("img", { name: /^Operations by partition\. Drama: \d/ }).waitFor();
    await page.getByRole("img", { name: /^Bytes by table\. movies: [\d.]+ KiB, flights: \d/ }).waitFor();
    await shows(page, ".tile", "13,198");
    await shows(page, "tr", /^update2/);
    await page.getByRole("img", { name: /^The last \d+ calls/ }).waitFor();
    const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    await page.setViewportSize({ width: 360, height: 740 });
    assert.notEqual(await background(), light);
    await assertFitsWidth(page);
  });
});

test("keeps every type through an edit, and writes over nobody's change", async (t) => {
  const key = { id: 2n ** 60n, part: Uint8Array.of(0, 255) };
  const guid = new Guid("00000000-0000-0000-0000-00000000000a");
  const nested = {
    at: new Date(0),
    big: 1n,
    $date: "no",
    inner: [{ $bigint: "no" }, NaN, new Double(1)],
    n: 1,
  };
  const row = {
    ...key,
    zip: "007",
    lines: "a\r\nb",
    big: 5n,
    half: 0.5,
    when: new PreciseDate(5, 7),
    guid,
    bytes: Uint8Array.of(1),
    nested,
    nothing: null,
    constructor: true,
    gone: 1,
  };
  const { page, table } = await onServer(t, "typed", { key: { id: "integer", part: "binary" } }, [row]);
  const edit = () => button(page, `Edit ${key.id} / 00ff`).click();
  await edit();
  const json = await control(page, "Value of nested").inputValue();
  const typed = {
    zip: "008",
    big: "9007199254740993",
    half: "2",
    when: "2027-02-30",
    bytes: "0aFF",
    nested: json.replace('"n":1', '"n":2'),
  };
  for (const [name, text] of Object.entries(typed)) await control(page, `Value of ${name}`).fill(text);
  await button(page, "Remove gone").click();
  await button(page, "Save").click();
  await fails(page, "when: expected a date");
  await control(page, "Value of when").fill("1970-01-01T00:00:00.0060008Z");
  await button(page, "Save").click();
  await closes(page);
  delete row.gone;
  assert.deepEqual(await table.get(key), {
    ...row,
    zip: "008",
    big: 9007199254740993n,
    half: new Double(2),
    when: new PreciseDate(6, 8),
    bytes: Uint8Array.of(10, 255),
    nested: { ...nested, n: 2 },
  });

  await edit();
  await control(page, "Value of zip").fill("mine");
  await table.merge({ ...key, zip: "theirs" });
  await button(page, "Save").click();
  await fails(page, "has changed since you opened it");
  await press(page, "Escape");
  await edit();
  await button(page, "Delete row").click();
  await button(page, "Delete").click();
  await shows(page, ".empty", "No rows");

  await button(page, "Add row").click();
  await control(page, "Value of id").fill("7");
  await control(page, "Value of part").fill("01");
  await button(page, "Add column").click();
  await press(page, ..."due", "Tab", ..."date", "Tab", ..."2027-01-04", "Enter");
  await reports(page, "1 row");
  assert.deepEqual(await table.query().toArray(), [
    { id: 7, part: Uint8Array.of(1), due: new Date("2027-01-04") },
  ]);
});

test("shows markup in names, keys and values as text", async (t) => {
  const text = `${HOSTILE} <mark>pump</mark>`;
  const { page } = await onServer(t, HOSTILE, { key: { id: "string" } }, [{ id: HOSTILE, [HOSTILE]: text }]);
  await shows(page, "th", HOSTILE);
  assert.deepEqual(await page.locator("td.value").allTextContents(), [HOSTILE, text]);
  await button(page, `Edit ${HOSTILE}`).click();
  await button(page, `History of ${HOSTILE}`).click();
  await shows(page, "dialog td", text);
  await assertNoMarkup(page);
  await press(page, "Escape");
  await button(page, "Cancel").click();

  await link(page, "Search").click();
  await control(page, "id").selectOption("keyword");
  await control(page, HOSTILE).selectOption("text");
  await button(page, "Build index").click();
  await control(page, "Words").fill("onerror");
  await press(page, "Enter");
  await shows(page, "mark", "onerror");
  assert.deepEqual(
    [await page.locator(".hit p").first().textContent(), await page.locator("mark").count()],
    [text, 1],
  );
  await shows(page, ".terms", HOSTILE);
  await assertNoMarkup(page);

  for (const [view, selector] of [
    ["Tables", "td"],
    ["Charts", "svg title"],
  ]) {
    await link(page, view).click();
    await page.locator(selector, { hasText: HOSTILE }).first().waitFor({ state: "attached" });
    await assertNoMarkup(page);
  }
});

test("builds a token that reaches one partition, and saves no secret", async (t) => {
  const rows = ["north", "south"].map((team) => ({ team, id: "1" }));
  const { page, server } = await onServer(t, "jobs", { key: { team: "string", id: "string" } }, rows);
  await reports(page, "2 rows");
  await link(page, "Tokens").click();
  await control(page, "Partition").fill("south");
  await button(page, "Sign").click();
  const token = await control(page, "Token").inputValue();
  const saved = await page.evaluate(async () => [
    localStorage.length,
    sessionStorage.length,
    document.cookie,
    location.search,
    await indexedDB.databases(),
  ]);
  assert.deepEqual(saved, [0, 0, "", "", []]);
  assert.ok(!(await page.content()).includes(server.owner.key));

  await link(page, "Rows").click();
  await button(page, "Close database").click();
  await signIn(page, "token", token.replace("sp=r", "sp=ru"));
  await fails(region(page, "Server"), /signature/i);
  await signIn(page, "token", token);
  await reports(page, /^1 row /);
  await button(page, "Edit south / 1").click();
  await button(page, "Delete row").click();
  await button(page, "Delete").click();
  await fails(page, "needs the permission d");
  await button(page, "Cancel").click();
  await link(page, "Charts").click();
  await shows(page, ".empty", "This token cannot see them");
});

test("asks for a key, and lists, retries and discards the writes of an outbox", async (t) => {
  const { page, server } = await start(t);
  await page.evaluate(
    async ([url, title]) => {
      const { open } = await import("tabletide/full");
      const tables = await (await fetch("/tables.json")).json();
      const db = await open("crew", { tables, encryptionKey: new Uint8Array(32).fill(0xab) });
      for (const id of ["kept", "dropped"]) await db.table("jobs").put({ team: "south", id, title });
      const sync = db.sync({ url, token: await (await fetch("/api/token")).text() });
      await sync.run();
      sync.stop();
      await db.table("jobs").put({ team: "north", id: "waiting" });
      await db.close();
    },
    [server.url, HOSTILE],
  );
  await page.reload();
  await button(page, "crew").click();
  await control(page, "Encryption key").fill("cd".repeat(32));
  await press(page, "Enter");
  await fails(page.locator("dialog"), /key/);
  await control(page, "Encryption key").fill("ab".repeat(32));
  await press(page, "Enter");
  await link(page, "Outbox").click();
  const [unsent, rejected] = [region(page, "Unsent writes"), region(page, "Rejected writes")];
  await shows(unsent, "td", "waiting");
  await shows(rejected, "li", /Forbidden.*<img/s);
  await assertNoMarkup(page);
  await activate(button(rejected, "Retry").first());
  await shows(unsent, "td", "kept");
  await activate(button(rejected, "Discard"));
  await activate(button(page.locator("dialog"), "Discard"));
  await shows(rejected, ".empty", "rejected nothing");
  assert.equal(await unsent.locator("tbody tr").count(), 2);

  for (const name of ["Close database", "Delete crew", "Delete"]) await button(page, name).click();
  await shows(page, "dialog", "may have writes that no server has accepted");
  await button(page, "Delete anyway").click();
  await shows(page, ".empty", "no databases");
});

test("imports and exports rows and databases, and names a bad line", async (t) => {
  const { page } = await start(t);
  const create = async (name) => {
    await control(page, "Name").fill(name);
    await press(page, "Enter");
  };
  const upload = async (title, content) => {
    await control(region(page, title), "File").setInputFiles({
      name: "file",
      mimeType: "text/plain",
      buffer: Buffer.from(content),
    });
    await button(region(page, title), "Import").click();
  };
  const download = async (title) => {
    const [file] = await Promise.all([
      page.waitForEvent("download"),
      button(region(page, title), "Export").click(),
    ]);
    return readFileSync(await file.path());
  };
  await create("first");
  await link(page, "Tables").click();
  await control(page, "Partition key").fill("id");
  await control(page, "Type of the partition key").selectOption("integer");
  await create("places");
  await shows(page, "td", "id: integer");

  await link(page, "Import and export").click();
  await upload("Import rows", "id,zip\n3,00501\nfour,00544\n");
  await fails(page, /line 3/);
  await upload("Import rows", "id,zip\n1,00501\n2,00544\n");
  await reports(page, "Imported 2 rows into places");
  await control(region(page, "Export rows"), "Format").selectOption("json");
  assert.deepEqual(JSON.parse(await download("Export rows")), [
    { id: 1, zip: "00501" },
    { id: 2, zip: "00544" },
  ]);
  await reports(page, "Exported 2 rows to places.json");
  const whole = await download("Export the database");

  await button(page, "Close database").click();
  await create("first");
  await fails(page, "already a database");
  await create("second");
  await upload("Import a database", whole.subarray(0, whole.length - 9));
  await fails(page, /\w/);
  await upload("Import a database", whole);
  await reports(page, "Imported 2 rows into places");
  await link(page, "Rows").click();
  await reports(page, /^2 rows/);
  assert.deepEqual(await column(page, 3), ["00501", "00544"]);
});
