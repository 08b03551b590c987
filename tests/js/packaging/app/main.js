import * as small from "tabletide";
import * as full from "tabletide/full";

import { visitBoth } from "./visit.js";

const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
const answer = new Promise((resolve) => {
  worker.onmessage = ({ data }) => resolve(data);
  worker.onerror = ({ message }) => resolve(`the worker failed: ${message}`);
});
Promise.all([visitBoth(small, full, "page"), answer]).then(([page, worker]) => {
  document.querySelector("output").textContent = JSON.stringify({ page, worker });
});
