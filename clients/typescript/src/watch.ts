import { create, type DescMessage, type DescMethodStreaming, type MessageInitShape } from "@bufbuild/protobuf";
import { Code, ConnectError, type StreamResponse } from "@connectrpc/connect";

import { backoffMs, isBrokenTransport, LONGEST_TIMER_MS, pause, readFailure, withJitter } from "./attempts.js";
import type { Connection } from "./connection.js";
import { LeadkeyError } from "./errors.js";

type Open<I extends DescMessage, O extends DescMessage> = (
  request: MessageInitShape<I>,
  signal: AbortSignal,
  timeoutMs: number | undefined,
) => Promise<StreamResponse<I, O>>;

/** One logical watch, over all its openings. */
export class Watch<I extends DescMessage, O extends DescMessage> {
  #request: MessageInitShape<I>;
  readonly #canResume: boolean;
  readonly #deadline: number;
  /** When to give up, if it has never been open. */
  readonly #openBy: number;
  #hasOpened = false;
  #failures = 0;

  /** `prepare` gives a way to open it with the caller's current token. */
  constructor(
    private readonly connection: Connection,
    method: DescMethodStreaming<I, O>,
    request: MessageInitShape<I>,
    private readonly signal: AbortSignal | undefined,
    timeoutMs: number | undefined,
    private readonly prepare: () => Promise<Open<I, O>>,
  ) {
    this.#request = { ...create(method.input, request) };
    this.#canResume = method.input.fields.some((field) => field.name === "resume_token");
    this.#deadline = performance.now() + (timeoutMs ?? Infinity);
    this.#openBy = performance.now() + connection.timeoutMs;
  }

  /** Resolves once the watch is live. */
  async start(): Promise<StreamResponse<I, O>> {
    const first = await this.#open();
    return { ...first, message: this.#responses(first) };
  }

  async *#responses(first: StreamResponse<I, O>): StreamResponse<I, O>["message"] {
    for (let opened = first; ; opened = await this.#open()) {
      try {
        for await (const response of opened.message) {
          this.#failures = 0;
          this.#reach((response as { resumeToken?: string }).resumeToken);
          yield response;
        }
        return;
      } catch (thrown) {
        await this.#pauseAfter(thrown, true);
      }
    }
  }

  async #open(): Promise<StreamResponse<I, O>> {
    for (;;) {
      const open = await this.prepare();
      if (this.#isCanceled()) {
        throw new LeadkeyError("the watch was canceled, or its client closed", Code.Canceled);
      }
      const timeLeftMs = Math.max(Math.ceil(this.#deadline - performance.now()), 1);
      // Connect's own timeout would end the whole stream.
      const late = new AbortController();
      const timeToOpenMs = Math.min(Math.max(this.#openBy - performance.now(), 0), LONGEST_TIMER_MS);
      const timer = this.#hasOpened ? undefined : setTimeout(late.abort.bind(late), timeToOpenMs);
      const signal = this.signal ? AbortSignal.any([this.signal, late.signal]) : late.signal;
      try {
        const opened = await open(this.#request, signal, timeLeftMs > 99_999_999 ? undefined : timeLeftMs);
        this.#hasOpened = true;
        this.#reach(opened.header.get("leadkey-resume-token"));
        return opened;
      } catch (thrown) {
        if (late.signal.aborted) {
          throw new LeadkeyError("the watch did not open in time", Code.DeadlineExceeded);
        }
        await this.#pauseAfter(thrown, false);
      } finally {
        clearTimeout(timer);
      }
    }
  }

  #reach(resumeToken: string | null | undefined): void {
    if (this.#canResume && resumeToken) {
      this.#request = { ...this.#request, resumeToken };
    }
  }

  /** Waits for the next opening. Throws the watch's error where it is over. */
  async #pauseAfter(thrown: unknown, wasOpen: boolean): Promise<void> {
    const error = readFailure(ConnectError.from(thrown), this.#isCanceled());
    // After BAD_TOKEN the caller may have a new token.
    const backsOff = isBrokenTransport(error) || (wasOpen && error.reason === "BAD_TOKEN");
    const pauseMs = withJitter(backsOff ? backoffMs(this.#failures++) : (error.retryAfterMs ?? Infinity));
    const then = performance.now() + pauseMs;
    if (then >= this.#deadline || (this.#hasOpened ? !this.#canResume : then >= this.#openBy)) {
      throw error;
    }
    await pause(pauseMs, this.signal);
  }

  #isCanceled(): boolean {
    return this.connection.isClosed || this.signal?.aborted === true;
  }
}
