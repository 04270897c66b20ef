import type { Transport } from "@connectrpc/connect";

import { Caller, type CallerOptions, type Token } from "./caller.js";
import { type ClientOptions, Connection } from "./connection.js";

/** A connection to Leadkey, for all of a process's callers. The first call opens it. */
export class Client {
  readonly #connection: Connection;

  constructor(options: ClientOptions = {}) {
    this.#connection = new Connection(options);
  }

  /** The stock transport, for health checks and reflection. */
  get transport(): Transport {
    return this.#connection.transport;
  }

  /** A transport for `createClient`, whose calls carry one identity. It is cheap: make one for each request. */
  caller(token: Token, options: CallerOptions = {}): Caller {
    return new Caller(this.#connection, token, options);
  }

  /** Ends the connection and the calls on it. */
  close(): void {
    this.#connection.close();
  }
}
