// The other end of `host/edge/disk.rs`.

import type { ObjectState } from "cloudflare:workers";

function unframe(bytes: Uint8Array): Uint8Array[] {
  const [view, blobs] = [new DataView(bytes.buffer, bytes.byteOffset), [] as Uint8Array[]];
  for (let at = 0; at < bytes.length;) {
    const start = at + 4;
    at = start + view.getUint32(at, true);
    blobs.push(bytes.subarray(start, at));
  }
  return blobs;
}

export class Sql {
  readonly #storage: ObjectState["storage"];

  constructor(storage: ObjectState["storage"]) {
    this.#storage = storage;
  }

  query(text: string, parameters: Uint8Array, most: number): Uint8Array {
    const blobs: ArrayBuffer[] = [];
    let size = 0;
    for (const row of this.#storage.sql.exec(text, ...unframe(parameters)).raw()) {
      for (const blob of row) size += 4 + blobs[blobs.push(blob) - 1].byteLength;
      if (size > most) break;
    }
    const framed = new Uint8Array(size);
    const view = new DataView(framed.buffer);
    let at = 0;
    for (const blob of blobs) {
      view.setUint32(at, blob.byteLength, true);
      framed.set(new Uint8Array(blob), at + 4);
      at += 4 + blob.byteLength;
    }
    return framed;
  }

  write(texts: string[], counts: Uint32Array, parameters: Uint8Array): void {
    const blobs = unframe(parameters);
    let at = 0;
    this.#storage.transactionSync(() => {
      texts.forEach((text, n) => this.#storage.sql.exec(text, ...blobs.slice(at, (at += counts[n]))));
    });
  }

  size(): number {
    return this.#storage.sql.databaseSize;
  }

  wakeAt(millis: number): void {
    void this.#storage.setAlarm(millis);
  }
}
