import { EdgeServer } from "../../../pkg-scripts/server.js";
import { importFullInNode } from "../support/site.js";

export const tabletide = await importFullInNode();

/** The edge in workerd, with these tables. It and its clients last as long as the test. */
export async function stage(t, flags, tables) {
  const [server, clients] = [await new EdgeServer(["--dev", ...flags]).start(), []];
  t.after(() => Promise.allSettled(clients.map((db) => db.close())).then(() => server.remove()));
  const sign = (terms) => tabletide.signSas({ ...server.owner, expiresInSeconds: 3600, ...terms });

  async function link(options) {
    const db = await tabletide.connect(server.url, { ...server.owner, ...options });
    return (clients.push(db), db);
  }

  /** Lists the shards, after the `move` if there is one. */
  async function shards(move, token = sign({ resourceTypes: "s", permissions: "rw" })) {
    const response = await fetch(`${server.url}/$tabletide/shards?${move ?? ""}`, {
      method: move ? "POST" : "GET",
      headers: { authorization: `SharedAccessSignature ${await token}` },
    });
    if (!response.ok) throw new Error(`${response.status} ${await response.text()}`);
    return response.json();
  }

  return { server, db: await link({ tables }), link, sign, shards };
}
