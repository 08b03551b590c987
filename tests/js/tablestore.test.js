// Tablestore's protocol as its SDKs meet it. docs/tablestore.md is the contract.

import "./tablestore/tables.js";
import "./tablestore/rows.js";
import "./tablestore/reads.js";
import "./tablestore/batches.js";
import "./tablestore/transactions.js";
import "./tablestore/search.js";
import "./tablestore/aggregations.js";
import "./tablestore/sql.js";
import "./tablestore/streams.js";
import "./tablestore/envelope.js";
import "./tablestore/fuzz.js";
import "./tablestore/python.js";
import "./tablestore/native.js";
import "./tablestore/search-options.js";
