import * as small from "tabletide";
import * as full from "tabletide/full";

import { visitBoth } from "./visit.js";

visitBoth(small, full, "worker").then((result) => postMessage(result));
