// `connect()`: a database on a server, with no local copy.

import { BaseDatabase } from "./database.js";
import type { WasmSource } from "./instance.js";
import type { Loader } from "./loader.js";
import { tokenSource } from "./network.js";
import { Packer } from "./pack.js";
import { Session, checkClock, extra, nothing } from "./session.js";
import type { Tables, Time } from "./types.js";

export type ConnectOptions<T extends Tables = Tables> = (
  | {
      /** A function is called again whenever the server refuses its token. */ token:
        string | (() => string | Promise<string>);
    }
  | { account: string; key: string }
) & {
  /** Are declared, as by `open`. */
  tables?: T;
  /** Sets the clock of a server that was started with `--test-clock`. */
  now?: () => number;
  wasm?: WasmSource;
};

export interface Policy<T = Time> {
  permissions?: string;
  startsOn?: T;
  expiresOn?: T;
}

export interface CorsRule {
  origins: readonly string[];
  methods?: readonly string[];
  headers?: readonly string[];
  exposedHeaders?: readonly string[];
  maxAgeSeconds?: number;
}

function byName(
  _: unknown[],
  policies: (Policy<number> & { name: string })[],
): Record<string, Policy<number>> {
  return Object.fromEntries(policies.map(({ name, ...terms }) => [name, terms]));
}

export class RemoteDatabase<T extends Tables = Tables> extends BaseDatabase<T> {
  /** @internal */
  static async connect<T extends Tables>(
    loader: Loader,
    url: string,
    options: ConnectOptions<T>,
  ): Promise<RemoteDatabase<T>> {
    const { now, wasm, token, ...rest } = { token: undefined, ...options };
    if (now !== undefined) checkClock(now);
    const tokens = token === undefined ? undefined : tokenSource(token);
    const packed = Packer.take().value(url).options(rest).release().slice();
    const session = new Session(loader, {
      wasm,
      open: (glue, call) => glue.Connection.open(packed, tokens, now, call),
    });
    await session.connect();
    return new RemoteDatabase(url, session);
  }

  /** Replaces the table's stored policies. A token that names one that is gone stops working at once. */
  setPolicies(table: string, policies: Record<string, Policy>): Promise<void> {
    return this.session.call((packer) => packer.value("setPolicies").value(table).options(policies), nothing);
  }

  getPolicies(table: string): Promise<Record<string, Policy<number>>> {
    return this.session.call((packer) => packer.value("getPolicies").value(table), byName);
  }

  /** Replaces the stored CORS rules. Those of `--cors-origin` apply after them. */
  setCors(rules: readonly CorsRule[]): Promise<void> {
    return this.session.call((packer) => packer.value("setCors").options(rules), nothing);
  }

  getCors(): Promise<Required<CorsRule>[]> {
    return this.session.call((packer) => packer.value("getCors"), extra<Required<CorsRule>[]>);
  }
}
