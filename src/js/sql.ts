// Statements, run once or watched.

import { report } from "./errors.js";
import type { Packer } from "./pack.js";
import type { Session } from "./session.js";
import { watch } from "./watch.js";

/** A change answers with a count in the place of rows. */
function rows<R>(values: R[], changes: number | undefined): R[] {
  return changes === undefined ? values : [{ changes } as R];
}

export function runSql<R>(
  session: Session,
  text: string | TemplateStringsArray,
  values: unknown[],
): Promise<R[]> {
  const isTemplate = Array.isArray(text) && "raw" in text;
  const write = (packer: Packer): Packer =>
    packer
      .value("sql")
      .value(isTemplate ? text.join("?") : text)
      .columns(isTemplate ? values : values[0]);
  return session.call(write, rows<R>);
}

export function watchSql<R>(
  session: Session,
  text: string,
  parameters: readonly unknown[],
  onRows: (rows: R[]) => unknown,
  onError: (error: unknown) => void = report,
): () => void {
  return watch(session, (packer) => packer.value("sql").value(text).columns(parameters), onRows, onError);
}
