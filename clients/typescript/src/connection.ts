import type { SecureClientSessionOptions } from "node:http2";
import { connect } from "node:net";

import type { Interceptor, Transport } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";

import { Sessions } from "./sessions.js";

export interface ClientOptions {
  /** HOST:PORT or unix:PATH. The default is $LEADKEY_ADDRESS, else 127.0.0.1:7070. */
  address?: string | undefined;
  /** Needed to reach another machine, unless `plaintext` is set. `{}` trusts Node's usual authorities. */
  tls?: SecureClientSessionOptions | undefined;
  /** Allows tokens to cross the network in the clear. */
  plaintext?: boolean | undefined;
  /** Covers all the attempts of a call that brings none. The default is 10 seconds. */
  timeoutMs?: number | undefined;
  /** The most times that one call is sent. The default is 5. */
  attempts?: number | undefined;
  /** Run around each attempt. */
  interceptors?: Interceptor[] | undefined;
}

const LOCAL = /^(unix:.+|(localhost|127(\.\d+){3}|\[::1\]):\d+)$/;

export class Connection {
  readonly transport: Transport;
  readonly timeoutMs: number;
  readonly attempts: number;
  isClosed = false;
  readonly #sessions: Sessions;

  constructor({ tls, plaintext, timeoutMs = 10_000, attempts = 5, interceptors = [], ...options }: ClientOptions) {
    const address = options.address || process.env["LEADKEY_ADDRESS"] || "127.0.0.1:7070";
    if (!(LOCAL.test(address) || tls || plaintext)) {
      throw new Error(
        `${address} is not a loopback HOST:PORT or unix:PATH: set tls, or plaintext to send tokens in the clear`,
      );
    }
    if (!(timeoutMs > 0 && attempts >= 1)) {
      throw new RangeError("timeoutMs and attempts must be above zero");
    }
    this.timeoutMs = timeoutMs;
    this.attempts = attempts;
    const path = /^unix:(?:\/\/)?(.+)$/.exec(address)?.[1];
    const baseUrl = `${tls ? "https" : "http"}://${path ? "localhost" : address}`;
    const overSocket = path && (tls ? { path } : { createConnection: () => connect(path) });
    this.#sessions = new Sessions(new URL(baseUrl).origin, { ...tls, ...overSocket });
    this.transport = createGrpcTransport({ baseUrl, sessionManager: this.#sessions, interceptors });
  }

  close(): void {
    this.isClosed = true;
    this.#sessions.close();
  }
}
