// SQL: in memory, on the real server, and in Chromium.

import "./sql/hosts.js";
import "./sql/synced.js";
import "./sql/access.js";
import "./sql/versus-sqlite.js";
import "./sql/mixed-types.js";
import "./sql/fuzz.js";
import "./sql/costly.js";
