// The one WebAssembly instance of an isolate, which the Worker and its objects share.

import createGlue from "#glue";

import { type Pending, timer } from "../pending.js";
import type { Namespace } from "./namespace.js";
import type { Sql } from "./sql.js";
import module from "./tabletide-edge.wasm";

export interface Exchange {
  readBody(most: number): Promise<Uint8Array | undefined>;
  respond(status: number, headers: string[], body: Uint8Array<ArrayBuffer>): void;
}

export interface Delivery {
  answer(answer: Uint8Array<ArrayBuffer>): void;
  abandoned?: Promise<unknown>;
}

export interface Gateway {
  handle(
    method: string,
    url: string,
    address: string,
    headers: string[],
    others: Namespace,
    exchange: Exchange,
  ): void;
}

export interface Tenant {
  deliver(letter: Uint8Array | undefined, delivery: Delivery): void;
  free(): void;
}

interface Glue {
  initSync(options: { module: WebAssembly.Module }): unknown;
  start(platform: Engine): void;
  runTasks(): void;
  Gateway: new (settings: string) => Gateway;
  Tenant: new (name: string, settings: string, sql: Sql, others: Namespace) => Tenant;
}

let current: Engine | undefined;

export class Engine {
  readonly glue = createGlue() as unknown as Glue;
  /** By their settings. */
  readonly gateways = new Map<string, Gateway>();
  /** By their objects' ids. Nothing tells an object that it is put to sleep, so it is freed when it next wakes, or is collected. */
  readonly tenants = new Map<string, WeakRef<Tenant>>();
  readonly #waiting = new Set<(cause: unknown) => void>();

  /** A trap leaves an instance's memory in any state, so the next caller gets a new one. */
  static get current(): Engine {
    if (current) return current;
    const engine = new Engine();
    engine.glue.initSync({ module });
    engine.glue.start(engine);
    return (current = engine);
  }

  /** Ends with what `enter` has the engine resolve, or fails if the engine traps first. */
  async run<T>(enter: (resolve: (result: T) => void) => void): Promise<T> {
    let fail!: (cause: unknown) => void;
    try {
      return await new Promise<T>((resolve, reject) => {
        this.#waiting.add((fail = reject));
        this.#guard(() => enter(resolve));
      });
    } finally {
      this.#waiting.delete(fail);
    }
  }

  #guard(enter: () => void): void {
    try {
      if (current === this) enter();
    } catch (cause) {
      current = undefined;
      for (const fail of this.#waiting) fail(cause);
    }
  }

  // The rest is the part of `host/web/runtime.rs`'s `Platform` that the edge uses.

  schedule(): void {
    queueMicrotask(() => this.#guard(() => this.glue.runTasks()));
  }

  sleep(milliseconds: number): Pending {
    return timer(milliseconds, true);
  }

  yieldNow(): Promise<unknown> {
    return timer(0, true).promise;
  }
}
