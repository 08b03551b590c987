// The link between a `Database` and its engine, which it replaces after a crash or a wipe.

import { TabletideError, checkFunction } from "./errors.js";
import {
  Call,
  type Engine,
  type Glue,
  type Instance,
  type Pick,
  Values,
  type WasmSource,
} from "./instance.js";
import type { Loader } from "./loader.js";
import type { TokenSource } from "./network.js";
import { Packer, keep, recycle } from "./pack.js";

export type Write = (packer: Packer) => Packer;

export const nothing = (): void => undefined;
export const first = <T>(values: T[]): T => values[0];
export const all = <T>(values: T[]): T[] => values;
export const extra = <T>(_: unknown[], answer: T): T => answer;

/** Where a session's engine comes from. */
export interface Source {
  open(glue: Glue, call: Call<unknown>): void;
  wasm: WasmSource | undefined;
  onCleared?: (() => void) | undefined;
  isInMemory?: boolean;
}

interface Link {
  instance: Instance;
  engine: Engine;
}

type Enter = (engine: Engine, request: Uint8Array, call: Call<unknown>) => void;

const run: Enter = (engine, request, call) => engine.run(request, call);

export class Session {
  /** Rises whenever the engine is replaced, and with it its live queries and transactions. */
  generation = 0;
  closing: Promise<void> | undefined;
  readonly #loader: Loader;
  readonly #source: Source;
  #link: Link | undefined;
  #linking: Promise<Link> | undefined;
  #lastId = 0;

  constructor(loader: Loader, source: Source) {
    this.#loader = loader;
    this.#source = source;
  }

  newId(): number {
    return (this.#lastId = (this.#lastId + 1) >>> 0);
  }

  /** Packs the request before it returns, so the caller may go on to change the arguments. */
  call<T>(write: Write, pick: Pick<T>, enter = run): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      if (this.closing) throw new TabletideError({ code: "Closed", message: "the database has been closed" });
      this.#send(write(Packer.take()).release(), enter, pick, resolve, reject);
    });
  }

  callSync<T>(write: Write, pick: Pick<T>, tokens?: TokenSource): Promise<T> {
    return this.call(write, pick, (engine, request, call) => engine.runSync?.(request, tokens, call));
  }

  callTransfer<T>(write: Write, pick: Pick<T>): Promise<T> {
    return this.call(write, pick, (engine, request, call) =>
      engine.runTransfer
        ? engine.runTransfer(request, call)
        : call.reject({ code: "InvalidArgument", message: 'import and export need "tabletide/full"' }),
    );
  }

  /** A list of the row, or of `undefined`, if the engine can tell without waiting. */
  getNow(table: string, key: unknown): unknown[] | undefined {
    const link = this.#link;
    if (!link?.engine.getNow || link.instance.crash || this.closing) return undefined;
    let request: Uint8Array | undefined;
    try {
      request = Packer.take().value(table).columns(key).release();
      const values = new Values(link.instance);
      return link.engine.getNow(request, values) ? values.list : undefined;
    } catch (cause) {
      if (request) link.instance.abandon(cause);
      return undefined;
    }
  }

  #send<T>(
    request: Uint8Array,
    enter: Enter,
    pick: Pick<T>,
    resolve: (result: T) => void,
    reject: (error: unknown) => void,
  ): void {
    const link = this.#link;
    if (!link || link.instance.crash) {
      const kept = keep(request);
      return void this.connect().then(() => this.#send(kept, enter, pick, resolve, reject), reject);
    }
    let kept: Uint8Array | undefined;
    const succeed = (result: T): void => (recycle(request), resolve(result));
    const call = new Call(link.instance, pick, succeed, (error) => {
      if (error.code !== "StorageCleared" || this.closing) return reject(error);
      const again = kept ?? keep(request);
      // Not from here: the engine is still on the stack.
      queueMicrotask(() => {
        this.#abandon(link);
        this.#send(again, enter, pick, resolve, reject);
      });
    });
    link.instance.track(call, () => enter(link.engine, request, call));
    if (!call.isSettled) kept = keep(request);
  }

  #abandon(link: Link): void {
    if (this.#link !== link) return;
    this.#link = undefined;
    this.generation++;
    void shutDown(link);
    if (this.#source.onCleared) queueMicrotask(this.#source.onCleared);
  }

  connect(): Promise<Link> {
    return (this.#linking ??= this.#open().finally(() => (this.#linking = undefined)));
  }

  async #open(): Promise<Link> {
    if (this.generation++ > 0 && this.#source.isInMemory) {
      throw new TabletideError({
        code: "Closed",
        message: "the engine has crashed, and this database was in its memory",
      });
    }
    const instance = await this.#loader.instance(this.#source.wasm);
    const engine = await new Promise<Engine>((resolve, reject) => {
      const call = new Call<Engine>(instance, extra, resolve, reject);
      instance.track(call, () => this.#source.open(instance.glue, call));
    });
    return (this.#link = { instance, engine });
  }

  close(): Promise<void> {
    return (this.closing ??= (async (): Promise<void> => {
      if (this.#linking) await this.#linking.catch(nothing);
      const link = this.#link;
      this.#link = undefined;
      if (link) await shutDown(link);
    })());
  }
}

async function shutDown({ instance, engine }: Link): Promise<void> {
  await new Promise<unknown>((resolve) => {
    const call = new Call(instance, nothing, resolve, resolve);
    instance.track(call, () => engine.run(Packer.take().value("close").release(), call));
  });
  if (!instance.crash) engine.free();
}

export function checkClock(now: () => number): void {
  checkFunction(now, "now");
  const time: unknown = now();
  if (typeof time !== "number" || !(time >= 0) || Number.isNaN(new Date(time).getTime())) {
    throw new TabletideError({
      code: "InvalidArgument",
      message: "now must give milliseconds since 1970, as a number",
    });
  }
}
