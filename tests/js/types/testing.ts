import { connect } from "tabletide";
import { startServer } from "tabletide/testing";

import { tables } from "./tables.js";

const { url, account, key, stop } = await startServer({ tables, corsOrigins: ["*"], testClock: true });
await connect(url, { account, key });
await stop();

// @ts-expect-error The origins come in an array.
await startServer({ corsOrigins: "*" });
