// The sheet in which a job is edited.

import { remove } from "../jobs.js";
import { control, find } from "../page.js";
import { saveDetails } from "./store.js";

const sheet = /** @type {HTMLDialogElement} */ (find(document, "dialog"));
const alert = find(sheet, "[role=alert]");
const [title, notes, urgent] = ["title", "notes", "urgent"].map((name) => control(sheet, name));
const typed = () => ({ title: title.value.trim(), notes: notes.value, urgent: urgent.checked });

/**
 * @param {import("../jobs.js").Jobs} jobs
 * @param {import("../jobs.js").Job} job
 * @returns {void}
 */
export function showDetails(jobs, job) {
  [title.value, notes.value, urgent.checked] = [job.title ?? "", job.notes ?? "", job.urgent === true];
  alert.textContent = "";
  const first = new Map(Object.entries(typed()));

  /** @type {(error: import("tabletide").TabletideError) => Promise<void>} */
  async function showFailure(error) {
    if (error.code !== "ConditionFailed") return void (alert.textContent = error.message);
    const latest = await jobs.get(job);
    job = latest ?? job;
    alert.textContent = latest
      ? `Someone else has changed this job to “${[job.title, job.notes].filter(Boolean).join(": ")}”. Save again to write over that.`
      : "Someone else has deleted this job.";
  }

  /** @type {(write: Promise<unknown>) => void} */
  const finish = (write) => void write.then(() => sheet.close(), showFailure);

  find(sheet, "form").onsubmit = (event) => {
    event.preventDefault();
    // Only what has changed is written, so it merges with what others do to the rest.
    const changes = Object.entries(typed()).filter(([name, value]) => value !== first.get(name));
    if (changes.length === 0) sheet.close();
    else finish(saveDetails(jobs, job, Object.fromEntries(changes)));
  };
  control(sheet, "delete").onclick = () => confirm(`Delete “${job.title}”?`) && finish(remove(jobs, job));
  control(sheet, "cancel").onclick = () => sheet.close();
  sheet.showModal();
}
