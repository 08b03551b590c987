// One WebAssembly instance, which all of a page's databases share, and the calls in flight in it.

import createGlue from "#glue";

import { type ErrorDetails, TabletideError } from "./errors.js";
import { type TokenSource, post } from "./network.js";
import { type Pending, timer } from "./pending.js";
import { unpack } from "./unpack.js";

export type WasmSource = string | URL | Uint8Array | ArrayBuffer | WebAssembly.Module;

/** 32 random bytes, or an AES-GCM key that may encrypt and decrypt. */
export type EncryptionKey = Uint8Array | CryptoKey;

/** What differs between a browser and Node. */
export interface Host {
  /** Gives the bytes at `url`, or those of the packaged module. */
  read(url: string | URL | undefined): Promise<Uint8Array | ArrayBuffer | Response>;
  yieldNow(): Promise<unknown>;
}

/** An open database within an instance. */
export interface Engine {
  run(request: Uint8Array, call: Call<unknown>): void;
  /** Only in `tabletide/full`. */
  runTransfer?(request: Uint8Array, call: Call<unknown>): void;
  /** These are a local database's. */
  getNow?(request: Uint8Array, sink: Values): boolean;
  runSync?(request: Uint8Array, tokens: TokenSource | undefined, call: Call<unknown>): void;
  changeKey?(key: EncryptionKey, call: Call<unknown>): void;
  free(): void;
}

export interface Glue {
  (options: { module_or_path: WebAssembly.Module }): Promise<unknown>;
  start(platform: Instance): void;
  runTasks: () => void;
  Database: {
    open(
      name: string,
      options: Uint8Array,
      now: (() => number) | undefined,
      key: EncryptionKey | undefined,
      call: Call<unknown>,
    ): void;
  };
  Connection: {
    open(
      request: Uint8Array,
      tokens: TokenSource | undefined,
      now: (() => number) | undefined,
      call: Call<unknown>,
    ): void;
  };
  signSas(options: Uint8Array, call: Call<unknown>): void;
}

/** Makes a call's result of its list of values and what it answers besides. */
export type Pick<T> = (values: never[], extra: never) => T;

/** The engine streams values into this. */
export class Values {
  list: unknown[] = [];
  readonly #names: string[];

  constructor(instance: Instance) {
    this.#names = instance.names;
  }

  take(tape: Uint8Array, text: Uint8Array): void {
    unpack(tape, text, this.#names, this.list);
  }

  reset(): void {
    this.list = [];
  }
}

/** Takes values until the engine ends it. */
export class Call<T> extends Values {
  isSettled = false;
  /** The calls in flight, once this is one of them. */
  waiting: Set<Call<unknown>> | undefined;
  readonly #pick: Pick<T>;
  readonly #resolve: (result: never) => void;
  readonly #reject: (error: TabletideError) => void;

  constructor(
    instance: Instance,
    pick: Pick<T>,
    resolve: (result: T) => void,
    reject: (error: TabletideError) => void,
  ) {
    super(instance);
    this.#pick = pick;
    this.#resolve = resolve;
    this.#reject = reject;
  }

  resolve(extra: unknown): void {
    this.#settle();
    this.#resolve(this.#pick(this.list as never[], extra as never) as never);
  }

  resolveWithLast(): void {
    this.resolve(this.list.pop());
  }

  reject(details: ErrorDetails): void {
    this.#settle();
    this.#reject(new TabletideError(details));
  }

  #settle(): void {
    this.isSettled = true;
    this.waiting?.delete(this);
  }
}

export class Instance {
  /** Why the instance must not be entered again. */
  crash: ErrorDetails | undefined;
  readonly glue: Glue = createGlue();
  /** The names of fields, by the codes that the engine has given them. */
  readonly names = ["", ""];
  readonly #host: Host;
  readonly #waiting = new Set<Call<unknown>>();
  readonly #resources = new Set<{ close(): void }>();

  private constructor(host: Host) {
    this.#host = host;
  }

  static async start(host: Host, module: WebAssembly.Module): Promise<Instance> {
    const instance = new Instance(host);
    await instance.glue({ module_or_path: module });
    instance.glue.start(instance);
    return instance;
  }

  /** Runs `enter`, which hands `call` to the engine. The call ends even if the engine traps. */
  track(call: Call<unknown>, enter: () => void): void {
    this.#guard(enter);
    if (call.isSettled) return;
    if (this.crash) call.reject(this.crash);
    else call.waiting = this.#waiting.add(call);
  }

  #guard(enter: () => void): void {
    try {
      if (!this.crash) enter();
    } catch (cause) {
      this.abandon(cause);
    }
  }

  /** A trap leaves the instance's memory in any state, so its callers fail and the next call gets a new one. */
  abandon(cause: unknown): void {
    const message = `the engine crashed during this call, which may have taken effect: ${String(cause)}`;
    this.crash = { code: "OutcomeUnknown", message, cause };
    for (const resource of this.#resources) resource.close();
    for (const call of this.#waiting) call.reject(this.crash);
  }

  // The rest is the `Platform` of `host/web/runtime.rs`.

  readonly #runTasks = (): void => this.#guard(this.glue.runTasks);

  schedule(): void {
    void Promise.resolve().then(this.#runTasks);
  }

  sleep(milliseconds: number, keepsAlive: boolean): Pending {
    return timer(milliseconds, keepsAlive);
  }

  post(url: string, headers: string[], body: BufferSource, onChunk: () => void): Pending {
    return post(url, headers, body, onChunk);
  }

  yieldNow(): Promise<unknown> {
    return this.#host.yieldNow();
  }

  defineName(code: number, name: string): void {
    // A string that has been a property's name is quicker to use as one.
    this.names[code] = Object.keys({ [name]: 0 })[0];
  }

  adopt(resource: { close(): void }): void {
    this.#resources.add(resource);
  }

  release(resource: { close(): void }): void {
    this.#resources.delete(resource);
  }
}
