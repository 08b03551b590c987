// SQLite at its fastest with every commit synced. So set up, it can serve one tab only.

import start from "/node_modules/@sqlite.org/sqlite-wasm/dist/index.mjs";

globalThis.sqlite3ApiConfig = { disable: { vfs: { opfs: true, "opfs-wl": true, kvvfs: true } } };
const pool = await (await start()).installOpfsSAHPoolVfs({});
const db = new pool.OpfsSAHPoolDb("/bench.db");
db.exec(
  "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32768; PRAGMA temp_store = MEMORY",
);

const statements = {};
let texts;

onmessage = ({ data: [name, ...parameters] }) => {
  if (name === "close") return postMessage(void db.close());
  if (name === "setUp") {
    texts = parameters[1];
    return postMessage(void db.exec(parameters[0]));
  }
  const statement = (statements[name] ??= db.prepare(texts[name]));
  if (parameters.length > 0) statement.bind(parameters);
  const answer = statement.step() ? statement.get(0) : undefined;
  statement.reset();
  postMessage(answer);
};
postMessage("ready");
