// The edge, in workerd.

import "./edge/moves.js";
