// The first screen: a database of this browser, a new one, or a server.

import { connect, deleteDatabase, listDatabases, open } from "tabletide/full";

import { Connection } from "../connection.js";
import {
  alertLine,
  attempt,
  box,
  button,
  card,
  checkField,
  dialog,
  element,
  empty,
  field,
  fill,
  form,
  input,
  isConfirmed,
  note,
  select,
  submitButton,
} from "../dom.js";
import { SAMPLE_TABLES, fetchSample } from "../sample.js";
import { fromText, toText } from "../values.js";

/** @typedef {(connection: Connection) => Promise<void>} OnOpen */

/** @type {(name: string, options?: import("tabletide").OpenOptions) => Promise<Connection>} */
async function openLocal(name, options = {}) {
  const kind = options.encryptionKey ? "In this browser, encrypted" : "In this browser";
  return new Connection(await open(name, options), { kind });
}

/** @type {(name: string, onOpen: OnOpen) => Promise<void>} */
async function openSaved(name, onOpen) {
  try {
    await onOpen(await openLocal(name));
  } catch (error) {
    if (/** @type {import("tabletide").TabletideError} */ (error).code !== "WrongKey") throw error;
    await askForKey(name, onOpen);
  }
}

/** @type {(text: string) => Uint8Array} */
const keyBytes = (text) => /** @type {Uint8Array} */ (fromText(text, "binary", "Encryption key"));

/** @type {(name: string, onOpen: OnOpen) => Promise<void>} */
function askForKey(name, onOpen) {
  const key = input({ type: "password", required: true });
  const unlock = async () => onOpen(await openLocal(name, { encryptionKey: keyBytes(key.value) }));
  return dialog(`${name} is encrypted`, (close) =>
    form(
      unlock,
      field("Encryption key", key),
      note("32 bytes, as 64 hexadecimal digits. It is not saved."),
      box("bar end", button("Cancel", close), submitButton("Unlock")),
    ),
  );
}

/** @type {(name: string) => Promise<void>} */
async function deleteSaved(name) {
  if (!(await isConfirmed(`Delete ${name}?`, "All its tables go, and it closes in every tab.", "Delete")))
    return;
  try {
    await deleteDatabase(name);
  } catch (error) {
    const { code } = /** @type {import("tabletide").TabletideError} */ (error);
    if (code !== "UnsentWrites" && code !== "WrongKey") throw error;
    const risk = `${code === "WrongKey" ? "It is encrypted, and may have" : "It has"} writes that no server has accepted.`;
    if (await isConfirmed("Lose unsent writes?", risk, "Delete anyway"))
      await deleteDatabase(name, { discardUnsent: true });
  }
}

/** @type {(onOpen: OnOpen) => Promise<HTMLElement>} */
async function savedCard(onOpen) {
  const [alert, list] = [alertLine(), box("choices")];
  /** @type {(name: string) => HTMLElement} */
  const choice = (name) =>
    box(
      "bar grow",
      button(name, () => attempt(alert, () => openSaved(name, onOpen))),
      button("×", () => attempt(alert, () => deleteSaved(name).then(draw)), {
        ariaLabel: `Delete ${name}`,
        className: "quiet",
      }),
    );
  async function draw() {
    const names = (await listDatabases()).sort();
    fill(list, names.length > 0 ? names.map(choice) : empty("This site has no databases yet."));
  }
  await attempt(alert, draw);
  return card("In this browser", list, alert);
}

/** @type {(onOpen: OnOpen) => HTMLElement} */
function newCard(onOpen) {
  const [name, key, hasSample] = [
    input({ required: true }),
    input({ type: "password", placeholder: "Optional" }),
    input({ type: "checkbox" }),
  ];
  // It is shown, as nothing else keeps a copy.
  const generate = () =>
    Object.assign(key, { type: "text", value: toText(crypto.getRandomValues(new Uint8Array(32))) }).select();
  const create = async () => {
    if ((await listDatabases()).includes(name.value))
      throw new Error(`There is already a database named ${name.value}.`);
    const sample = hasSample.checked ? await fetchSample() : {};
    const connection = await openLocal(name.value, {
      ...(hasSample.checked && { tables: SAMPLE_TABLES }),
      ...(key.value && { encryptionKey: keyBytes(key.value) }),
    });
    for (const [table, rows] of Object.entries(sample)) {
      await connection.timed("putMany", () => connection.db.table(table).putMany(rows));
    }
    await onOpen(connection);
  };
  return card(
    "New database",
    form(
      create,
      field("Name", name),
      box("pair", field("Key to encrypt it with", key), button("Generate", generate)),
      checkField("Add sample movies and flights", hasSample),
      box("bar", submitButton("Create")),
    ),
  );
}

/** @type {(onOpen: OnOpen) => HTMLElement} */
function serverCard(onOpen) {
  const url = input({ type: "url", required: true, placeholder: "https://tables.example.com/account" });
  const secret = input({ type: "password", required: true });
  const method = select({ token: "A token", key: "The account's key" });
  // The demo's backend knows its server. Elsewhere the field stays empty.
  fetch("../api/url")
    .then((response) => (response.ok ? response.text() : ""))
    .then(
      (text) => (url.value ||= text),
      () => {},
    );

  const signIn = async () => {
    const [address, text] = [url.value.replace(/\/+$/, ""), secret.value.trim().replace(/^\?/, "")];
    const owner =
      method.value === "key"
        ? { account: new URL(address).pathname.split("/").at(-1) ?? "", key: text }
        : undefined;
    const onlyTable = (!owner && new URLSearchParams(text).get("tn")) || undefined;
    const db = await connect(address, owner ?? { token: text });
    try {
      // With a table's token, nothing else would reach the server before the views do.
      if (onlyTable) await db.describeTable(onlyTable);
      await onOpen(
        new Connection(db, { kind: `Server, with ${owner ? "its key" : "a token"}`, owner, onlyTable }),
      );
    } catch (error) {
      await db.close();
      throw error;
    }
  };
  return card(
    "Server",
    form(
      signIn,
      field("Account URL", url),
      field("Sign in with", method),
      field("Token or key", secret),
      note("It stays in this tab's memory, and is never saved."),
      box("bar", submitButton("Connect")),
    ),
  );
}

/** @type {(onOpen: OnOpen) => Promise<HTMLElement>} */
export async function connectView(onOpen) {
  return element(
    "main",
    { className: "start" },
    element("h1", {}, element("a", { className: "brand", href: "../" }, "Tabletide"), " console"),
    note("Look into a database of this site, or into a server."),
    box("cards", await savedCard(onOpen), newCard(onOpen), serverCard(onOpen)),
  );
}
