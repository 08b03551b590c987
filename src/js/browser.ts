// What is particular to pages and workers.

import { Loader } from "./loader.js";

/** The build writes the name in, so that bundlers find the file. */
declare const WASM_FILE: string;

/** Vite's dev server, before version 8, moves the script to its cache and leaves the engine behind. */
const packaged = (): string =>
  new URL(WASM_FILE, import.meta.url).href.replace("/.vite/deps/", "/tabletide/dist/");

export const loader = new Loader({
  async read(url) {
    const response = await fetch(url ?? packaged());
    if (!response.ok) throw new Error(`${response.url} answered ${response.status}`);
    // Only a module compiled from its response gets the browser's code cache.
    return response.headers.get("content-type") === "application/wasm" ? response : response.arrayBuffer();
  },
  // Unlike a timer, a message is not held back in a hidden tab.
  yieldNow: () =>
    new Promise((resolve) => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = (): void => resolve(port1.close());
      port2.postMessage(undefined);
    }),
});
