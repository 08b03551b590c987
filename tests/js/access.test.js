// Keys, tokens and CORS, against the real server. docs/access.md is the contract.

import "./access/permissions.js";
import "./access/ranges.js";
import "./access/validity.js";
import "./access/minting.js";
import "./access/cors.js";
