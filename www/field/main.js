// The app's one screen. Nothing on it waits for the network.

import { add, tick, visit } from "../jobs.js";
import { STATES, control, copyOf, find, listView } from "../page.js";
import { showDetails } from "./details.js";
import { describeWrite, keepInSync, openStore, readOutbox } from "./store.js";

/** @typedef {import("../jobs.js").Job & { isUnsent: boolean }} ShownJob */

const [alert, status, form] = ["#error", "#status", "#add"].map((selector) => find(document, selector));
const input = control(form, "new");

/** @type {(error: any) => void} */
const showError = (error) => void (alert.textContent = error.message);
/** @type {(work: Promise<unknown>) => Promise<unknown>} */
const report = (work) => work.then(() => (alert.textContent = ""), showError);

/**
 * @param {import("../jobs.js").Jobs} jobs
 * @param {ShownJob} job
 * @returns {{ element: HTMLElement, update: (job: ShownJob) => void }}
 */
function jobView(jobs, job) {
  const element = copyOf("job");
  const [done, details, visits] = ["done", "details", "visit"].map((name) => control(element, name));
  done.value = job.id;
  done.onchange = () => report(tick(jobs, job, done.checked));
  details.onclick = () => showDetails(jobs, job);
  visits.onclick = () => report(visit(jobs, job));
  /** @type {(latest: ShownJob) => void} */
  const update = (latest) => {
    job = latest;
    const title = job.title ?? "Untitled";
    done.checked = job.done;
    done.ariaLabel = `Done: ${title}`;
    find(element, "strong").textContent = title;
    find(element, ".notes").textContent = job.notes ?? "";
    find(element, ".urgent").hidden = !job.urgent;
    find(element, ".unsent").hidden = !job.isUnsent;
    visits.textContent = `${job.visits ?? 0} ${job.visits === 1 ? "visit" : "visits"} +`;
    visits.ariaLabel = `${visits.textContent} 1: ${title}`;
  };
  return { element, update };
}

/**
 * @param {import("tabletide").RejectedWrite} write
 * @param {() => unknown} onSettled
 * @returns {{ element: HTMLElement }}
 */
function rejectionView(write, onSettled) {
  const element = copyOf("rejection");
  find(element, "strong").textContent = `${describeWrite(write)} was rejected:`;
  find(element, "span").textContent =
    write.error.code === "ConditionFailed" ? "someone else changed the job first." : write.error.message;
  control(element, "retry").onclick = () => report(write.retry().then(onSettled));
  control(element, "discard").onclick = () => report(write.discard().then(onSettled));
  return { element };
}

async function run() {
  const db = await openStore();
  /** @type {import("../jobs.js").Jobs} */
  const jobs = db.table("jobs");
  const [showOpen, showDone] = ["#open", "#done"].map((selector) =>
    listView(find(document, selector), input, (/** @type {ShownJob} */ job) => jobView(jobs, job)),
  );
  const showRejected = listView(
    find(document, "#rejected"),
    input,
    (/** @type {import("tabletide").RejectedWrite} */ write) => rejectionView(write, draw),
  );
  /** @type {import("../jobs.js").Job[]} */
  let rows = [];
  /** @type {import("./store.js").Link} */
  let link = { state: "connecting" };

  /** @type {(unsentIds: Set<unknown>) => void} */
  function drawJobs(unsentIds) {
    const shown = rows.map((job) => ({ ...job, isUnsent: unsentIds.has(job.id) }));
    const focused = /** @type {HTMLInputElement | null} */ (document.querySelector("[name=done]:focus"));
    // A ticked job changes lists. The focus goes with it, as in the field it would raise a phone's keyboard.
    focused?.blur();
    showOpen(shown.filter((job) => !job.done));
    showDone(shown.filter((job) => job.done));
    if (focused)
      (find(document, `[name=done][value="${CSS.escape(focused.value)}"]`) ?? input).focus({
        preventScroll: true,
      });
  }

  async function draw() {
    const [outbox, rejected] = await Promise.all([readOutbox(db), db.rejected()]);
    drawJobs(outbox.ids);
    showRejected(rejected);
    status.textContent = STATES[link.state] + (outbox.count > 0 ? ` · ${outbox.count} to send` : "");
    status.dataset.state = link.state;
    status.title = link.lastError?.message ?? "";
  }

  jobs.query().watch((latest) => ((rows = latest), draw().catch(showError)), showError);
  keepInSync(db, (latest) => ((link = latest), draw().catch(showError))).catch(showError);
  form.onsubmit = (event) => {
    event.preventDefault();
    const title = input.value.trim();
    input.value = "";
    if (title) report(add(jobs, title).catch((error) => ((input.value ||= title), Promise.reject(error))));
  };
  form.inert = false;
  // Unsent writes have no other copy.
  await db.persist();
}

async function keepForOffline() {
  // With a worker in place there may be no network, so it is only asked to look for new files.
  if (navigator.serviceWorker.controller) navigator.serviceWorker.controller.postMessage("download");
  else await navigator.serviceWorker.register("sw.js");
  await navigator.serviceWorker.ready;
  find(document, "#ready").textContent = "Ready to work offline.";
}

await run().catch(showError);
await keepForOffline().catch(showError);
