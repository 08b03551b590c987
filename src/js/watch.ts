// Keeps a live query going, through a replaced engine too.

import { checkFunction, deliver, hasCode } from "./errors.js";
import { type Session, type Write, all, nothing } from "./session.js";

/** `start` packs the first step. Gives the function that stops it. */
export function watch<R>(
  session: Session,
  start: Write,
  onRows: (rows: R[]) => unknown,
  onError: (error: unknown) => void,
): () => void {
  checkFunction(onRows, "the callback");
  checkFunction(onError, "the error callback");
  const id = session.newId();
  const wasOpen = !session.closing;
  let isStopped = false;
  const step = (name: string): Promise<R[]> =>
    session.call(
      (packer) => {
        packer.value("watch").value(id);
        return name === "start" ? start(packer) : packer.value(name);
      },
      all<R>,
    );
  const stop = (): void => {
    if (!isStopped) step("stop").catch(nothing);
    isStopped = true;
  };
  const follow = async (): Promise<void> => {
    for (let next = "start"; !isStopped;) {
      const generation = session.generation;
      try {
        const rows = await step(next);
        if (!isStopped && !session.closing) deliver(onRows, rows);
        next = "next";
      } catch (error) {
        if (isStopped || (session.closing && wasOpen)) return;
        const wasReplaced = session.generation !== generation || hasCode(error, "OutcomeUnknown");
        if (next === "start" || !wasReplaced) throw error;
        next = "start";
      }
    }
  };
  follow().catch((error: unknown) => {
    stop();
    onError(error);
  });
  return stop;
}
