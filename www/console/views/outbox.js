// Writes that wait for the server, and those that it has rejected.

import {
  alertLine,
  attempt,
  box,
  button,
  card,
  element,
  empty,
  fill,
  grid,
  isConfirmed,
  note,
} from "../dom.js";
import { counted, digits, moment, shortened } from "../format.js";
import { toText } from "../values.js";

const MAX_UNSENT = 200;
const MAX_OPERATIONS = 20;

/** @type {(write: import("tabletide").UnsentWrite) => HTMLElement} */
function operationsOf({ operations }) {
  const lines = operations
    .slice(0, MAX_OPERATIONS)
    .map((operation) => shortened(toText(/** @type {any} */ (operation)), 1000));
  if (operations.length > lines.length) lines.push(`and ${digits(operations.length - lines.length)} more`);
  return element("pre", {}, lines.join("\n"));
}

/** @param {import("../connection.js").Context} context */
export async function outboxView({ connection }) {
  const db = /** @type {import("../connection.js").LocalDatabase} */ (connection.local);
  const [alert, lists] = [alertLine(), box("view")];
  const again = button("Refresh", () => attempt(alert, load));

  /** @type {(work: () => Promise<unknown>) => Promise<void>} */
  const settle = (work) =>
    attempt(alert, () =>
      work()
        .then(load)
        .then(() => again.focus()),
    );

  /** @type {(write: import("tabletide").RejectedWrite) => HTMLElement} */
  function rejectedItem(write) {
    const discard = async () => {
      if (await isConfirmed("Discard this write?", "No other copy of it is kept.", "Discard"))
        await settle(write.discard);
    };
    return element(
      "li",
      {},
      box(
        "hit",
        element("p", {}, `${write.error.code}: ${write.error.message}`),
        note(`${write.table} · ${moment(write.madeAt)}`),
        operationsOf(write),
      ),
      button("Retry", () => settle(write.retry)),
      button("Discard", discard, { className: "danger" }),
    );
  }

  async function load() {
    const [unsent, rejected] = await connection.timed("outbox", () =>
      Promise.all([db.unsent({ limit: MAX_UNSENT + 1 }), db.rejected()]),
    );
    const lines = unsent
      .slice(0, MAX_UNSENT)
      .map((write) => [write.table, moment(write.madeAt), operationsOf(write)]);
    fill(
      lists,
      card(
        "Rejected writes",
        rejected.length > 0
          ? element("ul", { className: "hits" }, rejected.map(rejectedItem))
          : empty("The server has rejected nothing."),
      ),
      card(
        "Unsent writes",
        unsent.length > 0
          ? [
              note(
                unsent.length > MAX_UNSENT
                  ? `The first ${MAX_UNSENT}.`
                  : `${counted(unsent.length, "write")}.`,
              ),
              grid("Unsent", ["Table", "Made", "Operations"], lines),
            ]
          : empty("Nothing is waiting."),
      ),
    );
  }

  await load();
  return [
    box(
      "bar spread",
      note(
        "The console does not sync. The app that owns this database sends these, also any that you retry.",
      ),
      again,
    ),
    alert,
    lists,
  ];
}
