import { Code, ConnectError } from "@connectrpc/connect";

import { type Detail, readDetails, type Refusal } from "./details.js";

/** The permanent name of a refusal: one of Leadkey's, or a pattern's own `error`, such as OUT_OF_STOCK. */
export type Reason =
  | "BAD_TOKEN"
  | "NOT_ALLOWED"
  | "BAD_REQUEST"
  | "BAD_PAGE_TOKEN"
  | "BAD_RESUME_TOKEN"
  | "CHANGES_GONE"
  | "RESUME"
  | "IDEMPOTENCY_KEY_REUSED"
  | "NOT_FOUND"
  | "ALREADY_EXISTS"
  | "NOT_UNIQUE"
  | "CONDITION_FAILED"
  | "STALE_ETAG"
  | "CONFLICT"
  | "OVER_BUDGET"
  | "THROTTLED"
  | "BACKEND_UNAVAILABLE"
  | "SCHEMA_PENDING"
  | "OVERLOADED"
  | "OUTCOME_UNKNOWN"
  | "BAD_STORED_ITEM"
  | (string & {});

/** A failed call. A write in doubt always has the reason OUTCOME_UNKNOWN. */
export class LeadkeyError extends ConnectError {
  /** Undefined where Leadkey gave no answer. */
  readonly reason: Reason | undefined;
  /** The metadata of the refusal's `ErrorInfo`. */
  readonly info: Record<string, string>;
  /** The request field at fault. */
  readonly field: string | undefined;
  /** The budget that ran out. */
  readonly budget: string | undefined;
  /** How long Leadkey asked the caller to wait. */
  readonly retryAfterMs: number | undefined;
  /** The call's key. Sending the same request with it again applies the write at most once. */
  idempotencyKey: string | undefined;

  constructor(message: string, code: Code, more: Refusal & { trailers?: Headers; cause?: unknown } = {}) {
    super(more.reason ? `${more.reason}: ${message}` : message, code, more.trailers, undefined, more.cause);
    this.reason = more.reason;
    this.info = more.info ?? {};
    this.field = this.info["field"];
    this.budget = this.info["budget"];
    this.retryAfterMs = more.retryAfterMs;
    this.idempotencyKey = this.info["idempotency_key"];
  }

  /** The error in one outcome of a batch, or undefined where that write succeeded. */
  static fromStatus(status: {
    code: number;
    message: string;
    details: { typeUrl: string; value: Uint8Array }[];
  }): LeadkeyError | undefined {
    const details = status.details.map(({ typeUrl, value }) => ({ type: typeUrl.replace(/.*\//, ""), value }));
    // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- Code has google.rpc.Code's numbers
    return status.code === 0 ? undefined : new LeadkeyError(status.message, status.code, readDetails(details));
  }

  /** The inherited test would pass any ConnectError. */
  static override [Symbol.hasInstance](value: unknown): value is LeadkeyError {
    return value instanceof ConnectError && "retryAfterMs" in value;
  }
}

export function fromCall(failure: ConnectError, code: Code): LeadkeyError {
  const refusal = readDetails(failure.details.filter((detail): detail is Detail => "type" in detail));
  const error = new LeadkeyError(failure.rawMessage, code, {
    ...refusal,
    trailers: failure.metadata,
    cause: failure.cause,
  });
  error.details = failure.details;
  return error;
}

export function badRequest(message: string, field?: string): LeadkeyError {
  return new LeadkeyError(message, Code.InvalidArgument, { reason: "BAD_REQUEST", info: field ? { field } : {} });
}
