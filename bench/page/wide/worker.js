// Takes the steps in a worker.

import { answer } from "./steps.js";

onmessage = async ({ data }) => postMessage(await answer(data));
