// Loads the WebAssembly module on first use, so that importing the package is safe anywhere.

import { TabletideError } from "./errors.js";
import { type Host, Instance, type WasmSource } from "./instance.js";

export class Loader {
  readonly #host: Host;
  #module: WebAssembly.Module | undefined;
  #instance: Promise<Instance> | undefined;

  constructor(host: Host) {
    this.#host = host;
  }

  /** The shared instance; a new one if the last has crashed or failed to load. */
  async instance(source: WasmSource | undefined): Promise<Instance> {
    const starting = (this.#instance ??= this.#start(source));
    let instance: Instance | undefined;
    try {
      instance = await starting;
    } finally {
      if ((!instance || instance.crash) && this.#instance === starting) this.#instance = undefined;
    }
    return instance.crash ? this.instance(source) : instance;
  }

  async #start(source: WasmSource | undefined): Promise<Instance> {
    const isAddress = source === undefined || typeof source === "string" || source instanceof URL;
    try {
      this.#module ??= source instanceof WebAssembly.Module ? source : undefined;
      if (!this.#module) {
        const code = (isAddress ? await this.#host.read(source) : source) as BufferSource | Response;
        this.#module = await ("headers" in code
          ? WebAssembly.compileStreaming(code)
          : WebAssembly.compile(code));
      }
      return await Instance.start(this.#host, this.#module);
    } catch (cause) {
      this.#module = undefined;
      const advice = (await isCompilingAllowed())
        ? "serve its .wasm file beside the script, where any Content Security Policy's connect-src allows it, " +
          "or pass its URL or bytes to open as `wasm`"
        : "a Content Security Policy must allow 'wasm-unsafe-eval'";
      throw new TabletideError({
        code: "LoadFailed",
        message: `the engine could not be loaded (${String(cause)}); ${advice}`,
        cause,
      });
    }
  }
}

function isCompilingAllowed(): Promise<boolean> {
  const emptyModule = Uint8Array.of(0, 0x61, 0x73, 0x6d, 1, 0, 0, 0);
  return WebAssembly.compile(emptyModule).then(
    () => true,
    () => false,
  );
}
