import { randomUUID } from "node:crypto";

import {
  create,
  type DescMessage,
  type DescMethodStreaming,
  type DescMethodUnary,
  type MessageInitShape,
  toBinary,
} from "@bufbuild/protobuf";
import {
  Code,
  ConnectError,
  type ContextValues,
  type StreamResponse,
  type Transport,
  type UnaryResponse,
} from "@connectrpc/connect";
import { createAsyncIterable } from "@connectrpc/connect/protocol";

import { Attempts } from "./attempts.js";
import type { Connection } from "./connection.js";
import { badRequest } from "./errors.js";
import { describe } from "./method.js";
import { Watch } from "./watch.js";

/** A JWT or an `authorization` header, or a function that gives one identity's current one, once a call. */
export type Token = string | (() => string | Promise<string>);

export interface CallerOptions {
  /** The tenant to make the calls in. The token needs the scope `leadkey.act_as`. */
  actFor?: string | undefined;
  /** The `session` of an earlier caller of the same tenant. */
  session?: string | undefined;
}

type CallHeaders = Parameters<Transport["unary"]>[3];

const OF_THE_CALLER = ["authorization", "leadkey-tenant", "leadkey-session"];

/** One identity in one tenant, whose reads see its own writes. */
export class Caller implements Transport {
  /** From this caller's last write. Give it to a later caller of the same tenant, who then sees that write. */
  session: string | undefined;
  readonly #connection: Connection;
  readonly #token: Token;
  readonly #tenant: string | undefined;

  constructor(connection: Connection, token: Token, options: CallerOptions) {
    this.#connection = connection;
    this.#token = token;
    this.#tenant = options.actFor;
    this.session = options.session;
  }

  async unary<I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    signal: AbortSignal | undefined,
    timeoutMs: number | undefined,
    given: CallHeaders,
    request: MessageInitShape<I>,
    values?: ContextValues,
  ): Promise<UnaryResponse<I, O>> {
    const { writes, needsKey } = describe(method);
    const [headers, key] = this.#headers(await this.#currentToken(), given, needsKey);
    const attempts = new Attempts(this.#connection, signal, timeoutMs, writes, key);
    for (;;) {
      const timeLeftMs = attempts.begin();
      try {
        const response = await this.#connection.transport.unary(method, signal, timeLeftMs, headers, request, values);
        if (writes) {
          this.#keepSession(response.header);
        }
        return response;
      } catch (thrown) {
        const failure = ConnectError.from(thrown);
        this.#keepSession(failure.metadata);
        checkEncoding(method.input, request);
        await attempts.pauseAfter(failure);
      }
    }
  }

  /** A watch, which is resumed whenever it breaks off. Abort `signal` to end it. */
  async stream<I extends DescMessage, O extends DescMessage>(
    method: DescMethodStreaming<I, O>,
    signal: AbortSignal | undefined,
    timeoutMs: number | undefined,
    given: CallHeaders,
    requests: AsyncIterable<MessageInitShape<I>>,
    values?: ContextValues,
  ): Promise<StreamResponse<I, O>> {
    const first = method.methodKind === "server_streaming" && (await requests[Symbol.asyncIterator]().next());
    if (!first || first.done) {
      throw new ConnectError(`${method.name} streams its requests, and no method of Leadkey does`, Code.Unimplemented);
    }
    checkEncoding(method.input, first.value);
    const { transport } = this.#connection;
    return new Watch(this.#connection, method, first.value, signal, timeoutMs, async () => {
      const [headers] = this.#headers(await this.#currentToken(), given, false);
      return (request, attemptSignal, timeLeftMs) =>
        transport.stream(method, attemptSignal, timeLeftMs, headers, createAsyncIterable([request]), values);
    }).start();
  }

  async #currentToken(): Promise<string> {
    return (typeof this.#token === "string" ? this.#token : await this.#token()).trim();
  }

  #keepSession(headers: Headers): void {
    this.session = headers.get("leadkey-session") ?? this.session;
  }

  #headers(token: string, given: CallHeaders, needsKey: boolean): [headers: [string, string][], key?: string] {
    const headers = entries(given);
    let key: string | undefined;
    for (const [name, value] of headers) {
      if (OF_THE_CALLER.includes(name)) {
        throw badRequest(`\`${name}\` belongs to the caller, not to one call: make another caller`, name);
      }
      if (name === "idempotency-key") {
        key = value;
      }
    }
    headers.push(header("authorization", /^bearer /i.test(token) ? token : `Bearer ${token}`));
    if (this.#tenant !== undefined) {
      headers.push(header("leadkey-tenant", this.#tenant));
    }
    if (this.session) {
      headers.push(header("leadkey-session", this.session));
    }
    if (needsKey && key === undefined) {
      key = randomUUID();
      headers.push(["idempotency-key", key]);
    }
    return [headers, key];
  }
}

function entries(given: CallHeaders): [string, string][] {
  const pairs = given instanceof Headers || Array.isArray(given) ? [...given] : Object.entries(given ?? {});
  return pairs.map(([name, value]) => header(name.toLowerCase(), value));
}

function header(name: string, value: string): [string, string] {
  // Node's own complaint would quote the value.
  if (/[^ -~]/.test(value)) {
    throw badRequest(`\`${name}\` must be printable ASCII`, name);
  }
  return [name, value];
}

/** Connect reports a request that cannot be encoded as it does a broken transport. */
function checkEncoding<I extends DescMessage>(schema: I, request: MessageInitShape<I>): void {
  try {
    toBinary(schema, create(schema, request));
  } catch (cause) {
    throw badRequest(`the request cannot be encoded: ${ConnectError.from(cause).rawMessage}`);
  }
}
