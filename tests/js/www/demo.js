// The demo's site and server, for the tests of the console and the field app.

import assert from "node:assert/strict";

import { serveDemo } from "../../../pkg-scripts/start.js";

/** It would show as an element, and run, wherever text were taken for markup. */
export const HOSTILE = `<img src=x onerror="window.ran=1"><b>'&amp;</b>`;

export const shows = (parent, selector, hasText) => parent.locator(selector, { hasText }).first().waitFor();
export const button = (parent, name) => parent.getByRole("button", { name, exact: true });
export const control = (parent, label) => parent.getByLabel(label, { exact: true });

export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** Fails unless Tab alone reaches it. */
export async function tabTo(target) {
  for (let presses = 0; presses < 80; presses++) {
    if (await target.evaluate((element) => element === document.activeElement)) return;
    await target.page().keyboard.press("Tab");
  }
  assert.fail(`Tab does not reach ${target}`);
}

export async function assertNoMarkup(page) {
  assert.deepEqual(await page.evaluate(() => [document.querySelectorAll("img, b").length, window.ran]), [
    0,
    undefined,
  ]);
}

export async function assertFitsWidth(page) {
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth), 0);
}

/** A port of its own gives a test its own storage. Its tabs close with it. */
export async function startDemo(t, profile, options) {
  const demo = await serveDemo({ port: "0", ...options });
  t.after(async () => {
    const pages = profile.context?.pages().filter((page) => page.url().startsWith(demo.url)) ?? [];
    await Promise.all(pages.map((page) => page.close()));
    await demo.close();
    await demo.server.remove();
  });
  return demo;
}

/** Opens a tab in which an uncaught error fails the test. */
export async function openTab(t, profile, url, viewport) {
  const page = await profile.tab("about:blank");
  const uncaught = [];
  page.on("pageerror", (error) => uncaught.push(error));
  t.after(() => assert.deepEqual(uncaught, []));
  page.setDefaultTimeout(15_000);
  if (viewport) await page.setViewportSize(viewport);
  await page.goto(url);
  return page;
}
