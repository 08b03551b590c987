// Bundled with React and Svelte, and run in a page.

import { assert } from "chai";
import { StrictMode, createElement } from "react";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";
import { renderToString } from "react-dom/server";
import { derived } from "svelte/store";
import { open } from "tabletide";
import { useQuery, useSyncStatus } from "tabletide/react";

async function until(read, expected) {
  for (const end = performance.now() + 5000; read() !== expected && performance.now() < end;) {
    await new Promise((resolve) => setTimeout(resolve, 2));
  }
  assert.equal(read(), expected);
}

async function setUp() {
  const db = await open(crypto.randomUUID(), {
    tables: { jobs: { key: { team: "string", id: "string" }, synced: true } },
  });
  await db.table("jobs").putMany([
    { team: "north", id: "a" },
    { team: "south", id: "b" },
  ]);
  const box = document.createElement("div");
  const root = createRoot(box);
  const show = (component, props) =>
    flushSync(() => root.render(createElement(StrictMode, {}, createElement(component, props))));
  return { db, jobs: db.table("jobs"), root, show, text: () => box.textContent };
}

function Jobs({ table, team }) {
  const { status, rows, error } = useQuery(() => table?.query({ where: { team } }), [table, team]);
  return rows?.map((row) => row.id).join() ?? error?.code ?? status;
}

function Pending({ sync }) {
  const status = useSyncStatus(sync);
  return status ? `${status.state} ${status.pending}` : "none";
}

export const cases = {
  async "useQuery follows writes, and never shows the rows of earlier dependencies"() {
    const { jobs, show, text } = await setUp();
    show(Jobs, { team: "north" });
    assert.equal(text(), "loading");
    show(Jobs, { table: jobs, team: "north" });
    await until(text, "a");
    await jobs.put({ team: "north", id: "c" });
    await until(text, "a,c");
    show(Jobs, { table: jobs, team: "south" });
    assert.equal(text(), "loading");
    await until(text, "b");
  },

  async "useQuery gives the error that ends its watch"() {
    const { db, show, text } = await setUp();
    show(Jobs, { table: db.table("missing"), team: "north" });
    await until(text, "TableNotFound");
  },

  async "useQuery stops watching when it is unmounted"() {
    const { root, show } = await setUp();
    let watches = 0;
    show(Jobs, { table: { query: () => ({ watch: () => (watches++, () => watches--) }) } });
    await until(() => watches, 1);
    root.unmount();
    assert.equal(watches, 0);
  },

  async "useSyncStatus follows the status"() {
    const { db, jobs, show, text } = await setUp();
    show(Pending, {});
    assert.equal(text(), "none");
    const sync = db.sync({ url: location.origin, token: () => Promise.reject(new Error("signed out")) });
    show(Pending, { sync });
    await jobs.put({ team: "north", id: "c" });
    await until(text, "needsAuth 2");
    sync.stop();
    await until(text, "stopped 2");
  },

  async "both render on a server"() {
    const { jobs } = await setUp();
    assert.equal(renderToString(createElement(Jobs, { table: jobs, team: "north" })), "loading");
    assert.equal(renderToString(createElement(Pending)), "none");
  },

  async "a query is a Svelte store"() {
    const [{ jobs }, seen] = [await setUp(), []];
    const stop = derived(jobs.query(), (rows) => rows?.length ?? "loading").subscribe((value) =>
      seen.push(value),
    );
    await until(() => seen.join(), "loading,2");
    await jobs.put({ team: "north", id: "c" });
    await until(() => seen.join(), "loading,2,3");
    stop();
  },
};
