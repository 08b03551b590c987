type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

/** `typeOf(value).is<T>()` compiles only for exactly `T`, where `satisfies` would pass `any` or more columns. */
export declare function typeOf<Actual>(value: Actual): {
  is<Expected>(...mismatch: Same<Actual, Expected> extends true ? [] : [never]): void;
};

export interface Job {
  team: string;
  id: number;
  status: "open" | "done";
  title: string;
  due?: Date;
  visits?: number;
  bytes?: bigint;
  photo?: Uint8Array;
  urgent?: boolean;
  owner?: string | null;
  tags?: string[];
  place?: { lat: number; lon: number };
  $ref?: string;
}

export interface Note {
  user: string;
  seq: number;
  text: string;
}
