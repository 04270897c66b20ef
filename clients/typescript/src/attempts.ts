import { setTimeout as sleep } from "node:timers/promises";

import { Code, type ConnectError } from "@connectrpc/connect";

import type { Connection } from "./connection.js";
import { fromCall, LeadkeyError, type Reason } from "./errors.js";
import { neverArrived } from "./sessions.js";

const NOT_APPLIED: Reason[] = [
  "CONFLICT",
  "OVER_BUDGET",
  "THROTTLED",
  "BACKEND_UNAVAILABLE",
  "SCHEMA_PENDING",
  "OVERLOADED",
];
const BROKEN_TRANSPORT = [Code.Unavailable, Code.Internal, Code.Unknown];
const GAVE_UP = [Code.DeadlineExceeded, Code.Canceled];
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;
/** A longer timer fires at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** One logical call's deadline, and whether to try it again. */
export class Attempts {
  readonly #deadline: number;
  #sent = 0;
  #refusedConnections = 0;
  #maybeApplied = false;
  #waitingOn = "";

  constructor(
    private readonly connection: Connection,
    private readonly signal: AbortSignal | undefined,
    timeoutMs: number | undefined,
    private readonly writes: boolean,
    private readonly key: string | undefined,
  ) {
    this.#deadline = performance.now() + (timeoutMs ?? connection.timeoutMs);
  }

  /** The milliseconds that the next attempt has. Throws the call's error where it is over. */
  begin(): number {
    if (this.#isCanceled()) {
      throw this.#end(new LeadkeyError("the call was canceled, or its client closed", Code.Canceled));
    }
    const timeLeftMs = this.#timeLeftMs();
    if (timeLeftMs <= 0) {
      throw this.#end(new LeadkeyError(`the operation timed out${this.#waitingOn}`, Code.DeadlineExceeded));
    }
    return Math.min(Math.ceil(timeLeftMs), 99_999_999);
  }

  /** Waits for the next attempt. Throws the call's error where there is to be none. */
  async pauseAfter(failure: ConnectError): Promise<void> {
    if (neverArrived(failure)) {
      // As gRPC's wait-for-ready does: nothing was applied, so any call can wait for the sidecar to come back.
      this.#waitingOn = `: ${failure.rawMessage}`;
      return pause(Math.min(backoffMs(this.#refusedConnections++), this.#timeLeftMs() + 1), this.signal);
    }
    const error = readFailure(failure, this.#isCanceled());
    const unanswered = !error.reason && error.code !== Code.Unimplemented;
    this.#maybeApplied ||= this.writes && (unanswered || error.reason === "OUTCOME_UNKNOWN");
    const pauseMs = withJitter(this.#pauseMs(error));
    if (++this.#sent >= this.connection.attempts || pauseMs >= this.#timeLeftMs()) {
      throw this.#end(error);
    }
    return pause(pauseMs, this.signal);
  }

  /** Infinite where another attempt is not safe. */
  #pauseMs(error: LeadkeyError): number {
    const { reason, retryAfterMs } = error;
    if (reason === "OUTCOME_UNKNOWN" || isBrokenTransport(error)) {
      return this.key !== undefined || !this.writes ? retryAfterMs || backoffMs(this.#sent) : Infinity;
    }
    return reason && NOT_APPLIED.includes(reason) ? (retryAfterMs ?? Infinity) : Infinity;
  }

  #end(last: LeadkeyError): LeadkeyError {
    let error = last;
    if (this.#maybeApplied && last.reason !== "OUTCOME_UNKNOWN") {
      // A later refusal says nothing about an earlier attempt.
      const message = `the write may or may not have been applied; it ended with ${last.message}`;
      const code = GAVE_UP.includes(last.code) ? last.code : Code.Unknown;
      error = new LeadkeyError(message, code, { reason: "OUTCOME_UNKNOWN", cause: last });
    }
    error.idempotencyKey = this.key;
    return error;
  }

  #isCanceled(): boolean {
    return this.connection.isClosed || this.signal?.aborted === true;
  }

  #timeLeftMs(): number {
    return this.#deadline - performance.now();
  }
}

export function readFailure(failure: ConnectError, isCanceled: boolean): LeadkeyError {
  // Connect gives a cut connection many codes, Canceled and Aborted among them.
  const isOurs = isCanceled || failure.code === Code.DeadlineExceeded;
  return fromCall(failure, isOurs || failure.metadata.has("grpc-status") ? failure.code : Code.Unavailable);
}

export function isBrokenTransport({ reason, code }: LeadkeyError): boolean {
  return !reason && BROKEN_TRANSPORT.includes(code);
}

/** An abort ends it early, and is for the next attempt to report. */
export async function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  await sleep(Math.min(Math.max(ms, 0), LONGEST_TIMER_MS), undefined, { signal }).catch(() => undefined);
}

export function withJitter(ms: number): number {
  return ms * (1 + Math.random() / 4);
}

export function backoffMs(earlierPauses: number): number {
  return Math.min(FIRST_PAUSE_MS * 2 ** earlierPauses, LONGEST_PAUSE_MS);
}
