// The little of Cloudflare's runtime that is used here.

declare module "cloudflare:workers" {
  export interface HibernatingSocket extends WebSocket {
    serializeAttachment(value: unknown): void;
    deserializeAttachment(): unknown;
  }

  export interface ObjectState {
    storage: {
      sql: {
        exec(text: string, ...parameters: unknown[]): { raw(): Iterable<ArrayBuffer[]> };
        databaseSize: number;
      };
      transactionSync(body: () => void): void;
      setAlarm(millis: number): Promise<void>;
      kv: { get(key: string): unknown; put(key: string, value: unknown): void };
    };
    acceptWebSocket(socket: WebSocket): void;
    getWebSockets(): HibernatingSocket[];
    id: { toString(): string };
  }

  export class DurableObject<Env> {
    protected readonly ctx: ObjectState;
    protected readonly env: Env;
    constructor(state: unknown, env: Env);
  }
}

declare module "*.wasm" {
  const module: WebAssembly.Module;
  export default module;
}

declare const WebSocketPair: new () => [WebSocket, WebSocket];
