// The app that the Playwright example in docs/testing.md describes.

import { open } from "tabletide";

import { tables } from "./tables.js";

const text = async (url) => (await fetch(url)).text();

function add(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

const db = await open("app", { tables });
const [jobs, drafts] = [db.table("jobs"), db.table("drafts")];

const list = add(document.body, "ul");
jobs.query().watch((rows) => {
  list.replaceChildren();
  for (const job of rows) {
    const item = add(list, "li", { textContent: `${job.id}: ${job.status} ` });
    const onclick = () => jobs.update(job, { set: { status: "done" } });
    add(item, "button", { textContent: `Finish ${job.id}`, onclick });
  }
});

const count = add(document.body, "p");
drafts.query().watch((rows) => (count.textContent = `Drafts: ${rows.length}`));
add(document.body, "button", { textContent: "Save draft", onclick: () => drafts.put({ id: "d1" }) });

const status = add(document.body, "output");
const sync = db.sync({
  url: await text("/api/sync-url"),
  token: (table) => text(`/api/token?table=${table}`),
});
sync.on("status", ({ state }) => (status.textContent = state));
