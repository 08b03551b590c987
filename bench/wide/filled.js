// A native server that `connect()` has filled, for the clients that have operations of their own.

import { connect } from "../../dist/full-node.js";
import { Server } from "../../pkg-scripts/server.js";
import { measure } from "../page/wide/operations.js";
import { Subject } from "../page/wide/subject.js";
import { cost } from "../page/wide/timebox.js";

/**
 * @param {Record<string, import("../page/wide/timebox.js").Operation>} operations
 * @param {(server: Server, defer: (cleanUp: () => unknown) => void) => object} tools What they need beside the subject.
 * @returns {import("./index.js").Interface}
 */
export function onFilledServer(operations, tools) {
  return async ({ shape, rows, defer }) => {
    const server = await new Server(["--dev"]).start();
    defer(() => server.remove());
    const subject = new Subject(({ tables }) => connect(server.url, { ...server.owner, tables }), {
      shape,
      rows,
    });
    await subject.open();
    await measure("load, a row", subject);
    Object.assign(subject, tools(server, defer));
    return { names: Object.keys(operations), measure: (name) => cost(operations[name], subject) };
  };
}
