// The entry point `tabletide/sas`. It belongs on a backend: whoever has the key can do anything.

import { loader } from "#host";

import { Call, type WasmSource } from "./instance.js";
import { Packer } from "./pack.js";
import { extra } from "./session.js";
import type { Time } from "./types.js";
import type { KeyValue } from "./values.js";

export interface SasOptions {
  account: string;
  key: string;
  /** Without it, the token is for the whole account. */
  table?: string;
  /** For a table, some of `raud`; for the account, of `rwdlacu`. */
  permissions?: string;
  /** For the account: `s` (the service), `c` (tables) and `o` (rows, the default). */
  resourceTypes?: string;
  startsOn?: Time;
  expiresOn?: Time;
  expiresInSeconds?: number;
  /** A stored policy of the table, which may supply the permissions and the times. */
  policy?: string;
  /** An address, or the first and the last with a hyphen between. */
  ipRange?: string;
  httpsOnly?: boolean;
  /** The one partition that the token reaches. */
  partition?: KeyValue;
  /** Inclusive bounds on the first two key columns. */
  startPartition?: KeyValue;
  startRow?: KeyValue;
  endPartition?: KeyValue;
  endRow?: KeyValue;
  wasm?: WasmSource;
}

/** Gives a table or account SAS, as Azure's SDKs would: a query string with no `?`. */
export async function signSas(options: SasOptions): Promise<string> {
  const { wasm, ...terms } = { ...options };
  const packed = Packer.take().exactly(terms).release().slice();
  const instance = await loader.instance(wasm);
  return new Promise((resolve, reject) => {
    const call = new Call<string>(instance, extra, resolve, reject);
    instance.track(call, () => instance.glue.signSas(packed, call));
  });
}
