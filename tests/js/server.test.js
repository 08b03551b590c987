// `tabletide serve` as an operator meets it. docs/server.md is the contract.

import "./server/lifecycle.js";
import "./server/kills.js";
import "./server/full-disk.js";
import "./server/damage.js";
import "./server/options.js";
import "./server/monitoring.js";
import "./server/overload.js";
import "./server/bad-input.js";
