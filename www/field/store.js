// The app's database and its sync. The writes that the front page has too are in ../jobs.js.

import { open } from "tabletide";

import { IF_THERE, describe, fetchText } from "../jobs.js";

/** @typedef {import("../jobs.js").Database} Database */
/** @typedef {Pick<import("tabletide").SyncStatus, "state" | "lastError">} Link */

const ASK_AGAIN_MILLIS = 3000;

/** Needs no network: the service worker has the schema. @returns {Promise<Database>} */
export async function openStore() {
  return open("field-jobs", { tables: JSON.parse(await fetchText("../tables.json")) });
}

/**
 * Syncs from when the backend tells where the server is. While that server does not answer it goes on
 * asking, as the demo's has another port after each start.
 * @param {Database} db
 * @param {(link: Link) => void} onChange
 * @returns {Promise<never>}
 */
export async function keepInSync(db, onChange) {
  /** @type {{ url: string, sync: import("tabletide").Sync } | undefined} */
  let running;
  for (;;) {
    if (!running || running.sync.status.state === "offline") {
      const url = await fetchText("../api/url").catch(() => running?.url);
      if (!url) onChange({ state: "offline" });
      else if (url !== running?.url) {
        const sync = db.sync({ url, token: () => fetchText("../api/token") });
        const own = (running = { url, sync });
        sync.on("status", (status) => running === own && onChange(status));
      }
    }
    await new Promise((resolve) => setTimeout(resolve, ASK_AGAIN_MILLIS));
  }
}

/**
 * @param {Database} db
 * @returns {Promise<{ count: number, ids: Set<unknown> }>} The waiting writes, and the jobs that they are for.
 */
export async function readOutbox(db) {
  const writes = await db.unsent();
  const keys = writes.flatMap(({ operations }) => /** @type {any[]} */ (operations));
  return { count: writes.length, ids: new Set(keys.map(({ insert, update }) => (insert ?? update)?.id)) };
}

/**
 * Text is refused if someone else has changed it since `job` was read, so that neither's is lost unseen.
 * @param {import("../jobs.js").Jobs} jobs
 * @param {import("../jobs.js").Job} job
 * @param {Partial<import("../jobs.js").Job>} set
 * @returns {Promise<unknown>}
 */
export function saveDetails(jobs, job, set) {
  const unchanged = {
    ...("title" in set && { title: job.title }),
    ...("notes" in set && { notes: job.notes ?? { exists: false } }),
  };
  return jobs.update(job, { set }, { ...IF_THERE, if: unchanged });
}

/** It quotes rejected notes, as the device has no other copy. @type {(write: import("tabletide").RejectedWrite) => string} */
export function describeWrite(write) {
  const [operation] = write.operations;
  const { title, notes, urgent } = ("update" in operation && operation.set) || {};
  if (notes !== undefined) return `Noting “${notes}”${title === undefined ? "" : ` on “${title}”`}`;
  return urgent !== undefined && title === undefined ? "Changing a job's urgency" : describe(write);
}
