// The part that runs in Chromium.

import * as tabletide from "tabletide/full";

import { answer } from "../support/kit.js";
import { ENCRYPTION_KEY, MADE_AT, checkDevice, fillDevice } from "./contents.js";

const NAME = "kept";
const STORAGE_NAME = `tabletide:${NAME}`;

/** It declares no tables, so nothing that is missing is made anew. */
const open = (clock, isEncrypted) =>
  tabletide.open(NAME, { now: () => clock.now, encryptionKey: isEncrypted ? ENCRYPTION_KEY : undefined });

const toJson = (value) => (value instanceof Uint8Array ? { base64: value.toBase64() } : value);
const fromJson = (value) => (value.base64 === undefined ? value : Uint8Array.fromBase64(value.base64));

/** Gives `{ version, stores }`, with each store's pairs of key and value. */
async function dump() {
  const raw = await answer(indexedDB.open(STORAGE_NAME));
  const transaction = raw.transaction(raw.objectStoreNames);
  const stores = Array.from(raw.objectStoreNames, async (name) => {
    const store = transaction.objectStore(name);
    const [keys, values] = await Promise.all([answer(store.getAllKeys()), answer(store.getAll())]);
    return [name, keys.map((key, at) => [key, toJson(values[at])])];
  });
  raw.close();
  return { version: raw.version, stores: Object.fromEntries(await Promise.all(stores)) };
}

/** Makes the object stores too: a later release would make its own. */
async function putBack({ version, stores }) {
  const request = indexedDB.open(STORAGE_NAME, version);
  request.onupgradeneeded = () => {
    for (const [name, pairs] of Object.entries(stores)) {
      const store = request.result.createObjectStore(name);
      for (const [key, value] of pairs) store.add(fromJson(value), key);
    }
  };
  (await answer(request)).close();
}

export async function make({ isEncrypted, ...link }) {
  const db = await open({ now: MADE_AT }, isEncrypted);
  await fillDevice(tabletide, db, link);
  const [records, stats] = await Promise.all([dump(), db.stats()]);
  const exported = (await new Response(db.export()).bytes()).toBase64();
  await db.close();
  return { records, stats, exported };
}

export async function check({ records, isEncrypted, ...link }) {
  await putBack(records);
  const clock = { now: MADE_AT };
  const db = await open(clock, isEncrypted);
  await checkDevice(tabletide, db, clock, link);
  await db.close();
}
