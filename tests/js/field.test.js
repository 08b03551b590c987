// The field app, at a phone's size.

import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { after, test } from "node:test";

import { connect } from "tabletide";

import { Profile } from "../../pkg-scripts/chromium.js";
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

const PHONE = { width: 360, height: 740 };
const KEY = { team: "north", id: "1" };
const profile = new Profile();
after(() => profile.remove());

async function jobsOn(t, server) {
  const db = await connect(server.url, server.owner);
  t.after(() => db.close());
  return db.table("jobs");
}

const isInSync = (page) => shows(page, "#status", /^In sync$/);
const hasJob = (page, title, checked = false) =>
  page.getByRole("checkbox", { name: `Done: ${title}`, exact: true, checked }).waitFor();

async function start(t, job) {
  const demo = await startDemo(t, profile);
  const jobs = await jobsOn(t, demo.server);
  if (job) await jobs.put({ ...KEY, done: false, visits: 0, ...job });
  const page = await openTab(t, profile, `${demo.url}/field/`, PHONE);
  await isInSync(page);
  return { ...demo, jobs, page };
}

async function writeNotes(page, text) {
  await page.click("[name=details]");
  await page.getByLabel("Notes").fill(text);
}

test("installs, starts in a new browser with the site and the server gone, and syncs when they are back", async (t) => {
  const { url, server, close, page: first } = await start(t, { title: "Pump" });
  await shows(first, "#ready", "Ready to work offline");
  const devTools = await profile.context.newCDPSession(first);
  assert.deepEqual(await devTools.send("Page.getInstallabilityErrors"), { installabilityErrors: [] });
  await devTools.send("Network.clearBrowserCache");
  await profile.quit();
  await close();

  const page = await openTab(t, profile, `${url}/field/`, PHONE);
  await hasJob(page, "Pump");
  await page.click("[name=visit]");
  await page.getByLabel("New job").fill("Valve");
  await press(page, "Enter");
  await shows(page, "#status", "No connection · 2 to send");
  await page.goto(`${url}/field/index.html?from=home`);
  await shows(page, "#status", "No connection · 2 to send");
  assert.equal(await page.locator(".unsent:visible").count(), 2);

  // A copy, as each demo removes its own folder.
  const folder = `${server.folder}-again`;
  cpSync(server.folder, folder, { recursive: true });
  const again = await startDemo(t, profile, { port: new URL(url).port, folder });
  await isInSync(page);
  const rows = await (await jobsOn(t, again.server)).query().toArray();
  assert.deepEqual(
    rows.map(({ title, visits }) => [title, visits]),
    [
      ["Pump", 1],
      ["Valve", 0],
    ],
  );
  assert.equal(await page.locator(".unsent:visible").count(), 0);
});

test("adds, edits, counts, ticks and deletes by keyboard alone", async (t) => {
  const { page, jobs } = await start(t);
  await press(page, "Tab", ..."Pump", "Enter");
  await hasJob(page, "Pump");
  await press(page, "Tab", "Tab", "Tab", "Enter", "Tab", ..."Leaks", "Tab", "Space", "Enter");
  await shows(page, ".notes", "Leaks");
  await page.locator("[name=details]:focus").waitFor();
  await press(page, "Tab", "Enter", "Shift+Tab", "Shift+Tab", "Space");
  await page.locator("#done [name=done]:focus").waitFor();
  await isInSync(page);
  const [job] = await jobs.query().toArray();
  assert.deepEqual(job, {
    team: "north",
    id: job.id,
    title: "Pump",
    notes: "Leaks",
    urgent: true,
    visits: 1,
    done: true,
  });

  page.once("dialog", (question) => question.accept());
  await press(page, "Tab", "Enter");
  await tabTo(button(page, "Delete"));
  await press(page, "Enter");
  await control(page, "New job").and(page.locator(":focus")).waitFor();
  await isInSync(page);
  assert.equal(await jobs.query().count(), 0);
});

test("shows stored markup as text, and keeps notes that lose to someone else's", async (t) => {
  const title = HOSTILE + "w".repeat(200);
  const { page, jobs } = await start(t, { title, notes: HOSTILE });
  await hasJob(page, title);

  await writeNotes(page, "Mine");
  await jobs.merge({ ...KEY, notes: "Theirs" });
  await shows(page, ".notes", "Theirs");
  await button(page, "Save").click();
  await shows(page, "dialog [role=alert]", `${title}: Theirs`);
  await button(page, "Save").click();
  await shows(page, ".notes", "Mine");
  await isInSync(page);

  await profile.context.setOffline(true);
  await writeNotes(page, HOSTILE);
  await button(page, "Save").click();
  await shows(page, "#status", "No connection · 1 to send");
  await jobs.merge({ ...KEY, notes: "First" });
  await profile.context.setOffline(false);
  await shows(page, "#rejected", `Noting “${HOSTILE}” was rejected`);
  await shows(page, ".notes", "First");
  await assertNoMarkup(page);
  await assertFitsWidth(page);
  await button(page, "Discard").click();
  await page.locator("#rejected li").waitFor({ state: "detached" });
});
