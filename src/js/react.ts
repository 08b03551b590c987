// The entry point `tabletide/react`. It has no engine, so it serves `tabletide` and `tabletide/full` alike.

import { type DependencyList, useCallback, useMemo, useSyncExternalStore } from "react";

import type { Sync, SyncStatus } from "./sync.js";

/** A table's query is one. */
export interface Watchable<R> {
  watch(onRows: (rows: R[]) => unknown, onError: (error: unknown) => void): () => void;
}

export type QueryState<R> =
  | { status: "loading"; rows?: undefined; error?: undefined }
  | { status: "ready"; rows: R[]; error?: undefined }
  | { status: "failed"; rows?: undefined; error: unknown };

const LOADING = { status: "loading" } as const;

interface Store<T> {
  subscribe: (onChange: () => void) => () => void;
  read: () => T;
}

function storeOf<R>(query: Watchable<R> | undefined): Store<QueryState<R>> {
  let state: QueryState<R> = LOADING;
  const subscribe = (onChange: () => void): (() => void) => {
    const show = (next: QueryState<R>): void => {
      state = next;
      onChange();
    };
    const stop = query?.watch(
      (rows) => show({ status: "ready", rows }),
      (error) => show({ status: "failed", error }),
    );
    return () => stop?.();
  };
  return { subscribe, read: () => state };
}

/**
 * The query's rows, kept current. `make` runs again when `dependencies` change, and the state is then
 * `loading` until the new rows are there. It is also that on a server, and while `make` gives nothing.
 */
export function useQuery<R>(
  make: () => Watchable<R> | undefined,
  dependencies: DependencyList,
): QueryState<R> {
  const { subscribe, read } = useMemo(() => storeOf(make()), dependencies);
  return useSyncExternalStore(subscribe, read, () => LOADING);
}

/** `undefined` on a server, and while there is no `sync`. */
export function useSyncStatus(sync: Sync | undefined): SyncStatus | undefined {
  const subscribe = useCallback(
    (onChange: () => void) => sync?.on("status", onChange) ?? ((): void => undefined),
    [sync],
  );
  return useSyncExternalStore(
    subscribe,
    () => sync?.status,
    () => undefined,
  );
}
