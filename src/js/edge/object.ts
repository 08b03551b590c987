import { DurableObject, type HibernatingSocket } from "cloudflare:workers";

import { type Delivery, Engine, type Tenant } from "./engine.js";
import { type Env, Namespace, settingsOf } from "./namespace.js";
import { Sql } from "./sql.js";

/** What fits into a socket's attachment, and so outlasts hibernation. */
const KEPT_LETTER_BYTES = 16_000;

/** A shard, or the directory of them, as its name says. */
export class TabletideShard extends DurableObject<Env> {
  #tenant: [Engine, Tenant] | undefined;
  readonly #hangUp = new Map<WebSocket, () => void>();

  /** An object is not told its own name when its alarm wakes it. */
  #open(name?: string): [Engine, Tenant] {
    const engine = Engine.current;
    if (this.#tenant?.[0] === engine) return this.#tenant;
    const { storage } = this.ctx;
    const known = storage.kv.get("name") as string | undefined;
    if (known === undefined) storage.kv.put("name", name);
    const tenant = new engine.glue.Tenant(
      known ?? name ?? "",
      settingsOf(this.env),
      new Sql(storage),
      new Namespace(this.env),
    );
    const id = this.ctx.id.toString();
    engine.tenants.get(id)?.deref()?.free();
    engine.tenants.set(id, new WeakRef(tenant));
    this.#tenant = [engine, tenant];
    for (const socket of this.ctx.getWebSockets()) {
      const letter = socket.deserializeAttachment();
      if (letter instanceof Uint8Array) void this.#wait(socket, letter);
      else if (letter) socket.close(1012);
    }
    return this.#tenant;
  }

  #deliver(
    letter: Uint8Array | undefined,
    more: Partial<Delivery>,
    name?: string,
  ): Promise<Uint8Array<ArrayBuffer>> {
    const [engine, tenant] = this.#open(name);
    return engine.run((answer) => tenant.deliver(letter, { ...more, answer }));
  }

  async #wait(socket: HibernatingSocket, letter: Uint8Array): Promise<void> {
    const abandoned = new Promise<void>((resolve) => this.#hangUp.set(socket, resolve));
    const answer = await this.#deliver(letter, { abandoned });
    if (!this.#hangUp.delete(socket)) return;
    socket.serializeAttachment(null);
    socket.send(answer);
  }

  ask(name: string, letter: Uint8Array): Promise<Uint8Array> {
    return this.#deliver(letter, {}, name);
  }

  async alarm(): Promise<void> {
    const complaint = await this.#deliver(undefined, {});
    // Cloudflare then rings again.
    if (complaint.length > 0) throw new Error(new TextDecoder().decode(complaint));
  }

  fetch(request: Request): Response {
    this.#open(decodeURIComponent(new URL(request.url).pathname.slice(1)));
    const [webSocket, own] = Object.values(new WebSocketPair());
    this.ctx.acceptWebSocket(own);
    return new Response(null, { status: 101, webSocket } as ResponseInit);
  }

  webSocketMessage(socket: WebSocket, message: ArrayBuffer): void {
    const [own, letter] = [socket as HibernatingSocket, new Uint8Array(message)];
    this.#open();
    own.serializeAttachment(letter.length > KEPT_LETTER_BYTES || letter);
    void this.#wait(own, letter);
  }

  webSocketClose(socket: WebSocket): void {
    this.#hangUp.get(socket)?.();
    this.#hangUp.delete(socket);
    socket.close(1000);
  }
}
