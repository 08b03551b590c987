import * as small from "tabletide";
import * as full from "tabletide/full";

import { visitBoth } from "./visit.js";

console.log(JSON.stringify(await visitBoth(small, full, "node", { storage: "memory" })));
