// Azure Table Storage's protocol as its clients meet it. docs/azure.md is the contract.

import "./azure/tables.js";
import "./azure/entities.js";
import "./azure/limits.js";
import "./azure/queries.js";
import "./azure/batch.js";
import "./azure/access.js";
import "./azure/settings.js";
import "./azure/native.js";
import "./azure/fuzz.js";
import "./azure/browser.js";
