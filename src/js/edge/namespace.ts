// The way to an account's objects, and the settings that they all share.

import type { Pending } from "../pending.js";

interface Stub {
  ask(name: string, letter: Uint8Array): Promise<Uint8Array>;
  fetch(url: string, init: RequestInit): Promise<Response & { webSocket: WebSocket & { accept(): void } }>;
}

export interface Env {
  /** The binding of the class `TabletideShard`. */
  TABLETIDE: { getByName(name: string): Stub };
  /** A secret: one or two keys in base64, with a comma between. */
  TABLETIDE_KEYS: string;
  /** `account`, and perhaps `corsOrigins`, `tables`, `shards`, `splitBytes` and `splitRequestsPerSecond`. */
  TABLETIDE_SETTINGS: Record<string, unknown>;
}

export function settingsOf(env: Env): string {
  if (!env.TABLETIDE_KEYS) throw new Error("the secret TABLETIDE_KEYS is not set");
  return JSON.stringify({ ...env.TABLETIDE_SETTINGS, keys: env.TABLETIDE_KEYS.split(",") });
}

export class Namespace {
  readonly #objects: Env["TABLETIDE"];

  constructor(env: Env) {
    this.#objects = env.TABLETIDE;
  }

  async ask(name: string, letter: Uint8Array): Promise<Uint8Array> {
    return this.#objects.getByName(name).ask(name, letter);
  }

  /** Over a WebSocket, since that alone lets the object hibernate meanwhile. */
  awaitAnswer(name: string, letter: Uint8Array<ArrayBuffer>): Pending {
    const opening = this.#objects
      .getByName(name)
      .fetch(`http://object/${encodeURIComponent(name)}`, { headers: { upgrade: "websocket" } });
    const socket = opening.then(({ webSocket }) => {
      webSocket.binaryType = "arraybuffer";
      webSocket.accept();
      webSocket.send(letter);
      return webSocket;
    });
    const close = (): void =>
      void socket.then(
        (open) => open.close(1000),
        () => undefined,
      );
    const promise = socket.then(
      (open) =>
        new Promise((resolve, reject) => {
          open.addEventListener("message", ({ data }) => resolve(data));
          for (const end of ["close", "error"])
            open.addEventListener(end, () => reject(new Error("it hung up")));
        }),
    );
    promise.then(close, () => undefined);
    return { promise, cancel: close };
  }
}
