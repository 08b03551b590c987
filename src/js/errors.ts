export type ErrorCode =
  | "InvalidArgument"
  | "InvalidKey"
  | "InvalidValue"
  | "InvalidSchema"
  | "InvalidFilter"
  | "InvalidSql"
  | "InvalidToken"
  | "LimitExceeded"
  | "CrossPartition"
  | "TableNotFound"
  | "IndexNotFound"
  | "TunnelNotFound"
  | "AlreadyExists"
  | "SchemaMismatch"
  | "ConditionFailed"
  | "UpdateForbidden"
  | "Conflict"
  | "TransactionEnded"
  | "TunnelExpired"
  | "Busy"
  | "QuotaExceeded"
  | "StorageUnavailable"
  | "StorageCleared"
  | "OutcomeUnknown"
  | "Corrupt"
  | "UnsupportedFormat"
  | "Closed"
  | "Unauthenticated"
  | "Forbidden"
  | "Overloaded"
  | "Unreachable"
  | "LostInRestore"
  | "UnsentWrites"
  | "WrongKey"
  | "InvalidFile"
  | "LoadFailed";

export interface ErrorDetails {
  code: ErrorCode;
  message: string;
  retryable?: boolean;
  column?: string;
  index?: number;
  cause?: unknown;
}

export class TabletideError extends Error {
  override readonly name = "TabletideError";
  /** Stable across releases, unlike the message. */
  readonly code: ErrorCode;
  /** Whether making the same call again is both safe and likely to work. */
  readonly retryable: boolean;
  /** The column at fault, if one is. */
  readonly column: string | undefined;
  /** The position of the row, key or operation at fault, in a call that takes a list. */
  readonly index: number | undefined;

  constructor(details: ErrorDetails) {
    super(details.message, "cause" in details ? { cause: details.cause } : undefined);
    this.code = details.code;
    this.retryable = details.retryable ?? false;
    this.column = details.column;
    this.index = details.index;
  }
}

export function hasCode(error: unknown, code: ErrorCode): boolean {
  return error instanceof TabletideError && error.code === code;
}

export function checkFunction(value: unknown, name: string): void {
  if (typeof value !== "function") {
    throw new TabletideError({ code: "InvalidArgument", message: `${name} must be a function` });
  }
}

export function report(error: unknown): void {
  queueMicrotask(() => {
    throw error;
  });
}

/** A callback that throws is the app's fault to see, and no reason to stop its updates. */
export function deliver<T>(callback: (value: T) => unknown, value: T): void {
  try {
    callback(value);
  } catch (error) {
    report(error);
  }
}
