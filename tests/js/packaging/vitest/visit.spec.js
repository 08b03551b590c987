import * as small from "tabletide";
import * as full from "tabletide/full";
import { expect, test } from "vitest";

import { expected, visitBoth } from "./visit.js";

test("both engines store a row", async () => {
  expect(await visitBoth(small, full, "vitest", { storage: "memory" })).toEqual(expected(1));
});
