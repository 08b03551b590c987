// All of this page's use of Tabletide.

import { open } from "tabletide";

/**
 * @typedef {import("tabletide").Database<{}>} Database
 * @typedef {{ team: string, id: string, title: string, done: boolean, visits: number, notes?: string, urgent?: boolean }} Job
 * @typedef {import("tabletide").Table<Job>} Jobs
 */

/** The partition that the backend's tokens reach. */
const TEAM = "north";
/** Without it, a change to a job that another device has deleted would bring a part of it back. */
export const IF_THERE = { ifExists: true };

/**
 * @param {string} path
 * @returns {Promise<string>}
 */
export async function fetchText(path) {
  const response = await fetch(path);
  if (!response.ok) throw new Error(`${path} could not be fetched: the server answered ${response.status}`);
  return response.text();
}

/**
 * @param {string} name
 * @returns {Promise<{ db: Database, jobs: Jobs, url: string }>}
 */
export async function openDevice(name) {
  const [tables, url] = await Promise.all(["tables.json", "api/url"].map(fetchText));
  const db = await open(`jobs-demo-${name}`, { tables: JSON.parse(tables) });
  return { db, jobs: db.table("jobs"), url };
}

/**
 * Replaces the device's last sync. A page cannot unplug half of itself, so a device that plays offline
 * gets no token: it sends nothing, and its status goes on counting what waits.
 * @param {Database} db
 * @param {{ url: string, isOffline: boolean, isReadOnly: boolean }} options
 * @returns {import("tabletide").Sync}
 */
export function startSync(db, { url, isOffline, isReadOnly }) {
  const token = () =>
    isOffline ? Promise.reject(new Error("offline")) : fetchText(`api/token?readOnly=${isReadOnly}`);
  return db.sync({ url, token });
}

/** The id starts with the time, which keeps the list in order. @type {(jobs: Jobs, title: string) => Promise<unknown>} */
export const add = (jobs, title) =>
  jobs.insert({ team: TEAM, id: `${Date.now()}-${crypto.randomUUID()}`, title, done: false, visits: 0 });

/** Is refused if the title is no longer that of `job`. @type {(jobs: Jobs, job: Job, title: string) => Promise<unknown>} */
export const rename = (jobs, job, title) =>
  jobs.update(job, { set: { title } }, { if: { title: job.title } });

/** @type {(jobs: Jobs, job: Job, done: boolean) => Promise<unknown>} */
export const tick = (jobs, job, done) => jobs.update(job, { set: { done } }, IF_THERE);

/** @type {(jobs: Jobs, job: Job) => Promise<unknown>} */
export const visit = (jobs, job) => jobs.update(job, { increment: { visits: 1 } }, IF_THERE);

/** @type {(jobs: Jobs, job: Job) => Promise<void>} */
export const remove = (jobs, job) => jobs.delete(job);

/**
 * @param {import("tabletide").RejectedWrite} write
 * @returns {string} Which of the writes above it was.
 */
export function describe({ operations: [operation] }) {
  if ("insert" in operation) return `Adding “${operation.insert.title}”`;
  if (!("update" in operation)) return "Deleting a job";
  if (operation.set?.title !== undefined) return `Renaming to “${operation.set.title}”`;
  return operation.set?.done === undefined ? "Counting a visit" : "Ticking a job";
}
