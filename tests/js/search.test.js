// Search indexes: in memory, on the real server, and in Chromium.

import "./search/histories.js";
import "./search/text.js";
import "./search/highlights.js";
import "./search/queries.js";
import "./search/upkeep.js";
import "./search/scans.js";
import "./search/access.js";
import "./search/synced.js";
import "./search/refusals.js";
import "./search/costly.js";
import "./search/browser.js";
