import type { ChildProcess } from "node:child_process";

export const DEV: { account: string; key: string };
export function onExit(cleanUp: () => void): () => void;
/** `ready` gives the account's URL. */
export function launch(binary: string, flags: string[]): { child: ChildProcess; ready: Promise<string> };
