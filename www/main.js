// The page: a panel for each device.

import { add, describe, openDevice, remove, rename, startSync, tick, visit } from "./jobs.js";
import { STATES, control, copyOf, find, listView } from "./page.js";

/** @typedef {import("./jobs.js").Job} Job */

/** @typedef {(work: Promise<unknown>) => Promise<unknown>} Report Shows the error, if there is one. */

/**
 * @param {import("./jobs.js").Jobs} jobs
 * @param {Job} job
 * @param {Report} report
 * @returns {{ element: HTMLElement, update: (job: Job) => void }}
 */
function jobView(jobs, job, report) {
  const element = copyOf("job");
  const [done, title, visits, cross] = ["done", "title", "visit", "delete"].map((name) =>
    control(element, name),
  );
  /** The job as it was when the typing began. @type {Job | undefined} */
  let edited;
  /** @type {(latest: Job) => void} */
  const update = (latest) => {
    job = latest;
    done.checked = job.done;
    if (!edited) title.value = job.title;
    visits.textContent = `${job.visits} ${job.visits === 1 ? "visit" : "visits"} +`;
    done.ariaLabel = `Done: ${job.title}`;
    visits.ariaLabel = `${visits.textContent} 1: ${job.title}`;
    cross.ariaLabel = `Delete: ${job.title}`;
  };
  /** @type {(shouldSave: boolean) => void} */
  const endEdit = (shouldSave) => {
    const [before, text] = [edited, title.value.trim()];
    edited = undefined;
    if (!shouldSave || !before || !text || text === before.title) return update(job);
    report(rename(jobs, before, text).catch((error) => (update(job), Promise.reject(error))));
  };
  title.addEventListener("input", () => (edited ??= job));
  title.addEventListener("blur", () => edited && endEdit(true));
  title.addEventListener("keydown", ({ key, isComposing }) => {
    if (edited && !isComposing && (key === "Enter" || key === "Escape")) endEdit(key === "Enter");
  });
  done.addEventListener("change", () => report(tick(jobs, job, done.checked)));
  visits.addEventListener("click", () => report(visit(jobs, job)));
  cross.addEventListener("click", () => report(remove(jobs, job)));
  return { element, update };
}

/**
 * @param {import("tabletide").RejectedWrite} write
 * @param {Report} report
 * @returns {{ element: HTMLElement }}
 */
function rejectionView(write, report) {
  const element = copyOf("rejection");
  find(element, "strong").textContent = `${describe(write)} was rejected:`;
  find(element, "span").textContent = write.error.message;
  control(element, "retry").addEventListener("click", () => report(write.retry()));
  control(element, "discard").addEventListener("click", () => report(write.discard()));
  return { element };
}

/**
 * @param {HTMLElement} panel
 * @param {Report} report
 * @returns {Promise<void>}
 */
async function runDevice(panel, report) {
  const { db, jobs, url } = await openDevice(panel.id);
  const [offline, readOnly, input] = ["offline", "readOnly", "new"].map((name) => control(panel, name));
  const showJobs = listView(find(panel, ".jobs"), input, (job) => jobView(jobs, job, report));
  const showRejected = listView(find(panel, ".rejected"), input, (write) => rejectionView(write, report));
  /** @type {import("tabletide").Sync} */
  let sync;

  const showStatus = () => {
    const { state, pending, lastError } = sync.status;
    const line = find(panel, ".status");
    const cause = lastError && !offline.checked ? ` (${lastError.message})` : "";
    line.textContent = `${offline.checked ? "Offline" : STATES[state]} · ${pending} pending${cause}`;
    line.dataset.state = offline.checked ? "offline" : state;
    sync.rejected().then(showRejected, (error) => report(Promise.reject(error)));
  };
  const restart = () => {
    sync = startSync(db, { url, isOffline: offline.checked, isReadOnly: readOnly.checked });
    sync.on("status", showStatus);
    sync.on("rejected", showStatus);
  };
  restart();
  for (const toggle of [offline, readOnly]) toggle.addEventListener("change", restart);

  jobs.query().watch(
    (rows) => {
      showJobs(rows);
      find(panel, ".empty").hidden = rows.length > 0;
    },
    (error) => report(Promise.reject(error)),
  );
  find(panel, "form").addEventListener("submit", (event) => {
    event.preventDefault();
    if (input.value.trim()) report(add(jobs, input.value.trim()));
    input.value = "";
  });
}

for (const name of ["Phone", "Tablet"]) {
  const panel = Object.assign(copyOf("device"), { id: name.toLowerCase(), ariaLabel: name });
  const [form, alert] = [find(panel, "form"), find(panel, ".error")];
  /** @type {Report} */
  const report = (work) =>
    work.then(
      () => (alert.textContent = ""),
      (error) => (alert.textContent = error.message),
    );
  find(panel, "h2").textContent = name;
  find(document, "#devices").append(panel);
  // Until it has its listener, the form would load another page.
  form.inert = true;
  report(runDevice(panel, report).then(() => (form.inert = false)));
}
