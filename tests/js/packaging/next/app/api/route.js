import * as small from "tabletide";
import * as full from "tabletide/full";
import { signSas } from "tabletide/sas";

import { visitBoth } from "../../visit.js";

export async function GET() {
  const terms = { table: "visits", permissions: "r", expiresInSeconds: 60 };
  return Response.json({
    visits: await visitBoth(small, full, "server", { storage: "memory" }),
    token: await signSas({ account: "account", key: btoa("k".repeat(32)), ...terms }).catch(String),
  });
}
