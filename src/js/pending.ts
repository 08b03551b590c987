// What the engine waits for, and may stop waiting for.

export interface Pending {
  readonly promise: Promise<unknown>;
  /** Settles the promise early, or does nothing if it has settled. */
  cancel(): void;
}

export function timer(milliseconds: number, keepsAlive: boolean): Pending {
  let cancel!: () => void;
  const promise = new Promise<void>((resolve) => {
    const handle = setTimeout(resolve, milliseconds);
    // Only Node's timers hold a process open.
    if (!keepsAlive) (handle as { unref?: () => void }).unref?.();
    cancel = (): void => resolve(clearTimeout(handle));
  });
  return { promise, cancel };
}
