// What the runner asks of a page or a worker.

import { open } from "/tabletide/full-browser.js";
import { measure } from "./operations.js";
import { Subject } from "./subject.js";

let subject;

const steps = {
  begin(setup) {
    subject = new Subject((options) => open("wide", options), setup);
    return subject.open();
  },
  measure: (name) => measure(name, subject),
  /** The other tab shows some rows, and writes to another table now and then. */
  keepBusy() {
    const ignore = () => {};
    subject.table.query({ where: subject.pickRange().where }).watch(ignore, ignore);
    setInterval(() => subject.db.table("other").put({ p: "tab", r: "now", at: Date.now() }), 250);
  },
};

/** @param {[keyof steps, unknown]} request @returns {Promise<{ result?: number, error?: string }>} Fit for JSON. */
export async function answer([step, argument]) {
  try {
    return { result: await steps[step](argument) };
  } catch (error) {
    return { error: `${error.code ?? error.name}: ${error.message}` };
  }
}
