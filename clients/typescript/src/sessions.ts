import * as http2 from "node:http2";

import type { ConnectError } from "@connectrpc/connect";

const HANDSHAKE_MS = 20_000;
const PING_INTERVAL_MS = 60_000;
const PING_TIMEOUT_MS = 20_000;
/** With more than this queued, Node resets the connection's other calls. Its default is 10. */
const SESSION_MEMORY_MB = 1 << 20;

class Unreachable extends Error {}

/** Whether an attempt is known not to have reached the sidecar: it had no connection, or one that was draining. */
export function neverArrived(failure: ConnectError): boolean {
  const wasTurnedAway = !failure.metadata.has("grpc-status") && failure.rawMessage.includes("REFUSED_STREAM");
  return wasTurnedAway || failure.cause instanceof Unreachable;
}

/**
 * Keeps one HTTP/2 connection open for Connect's transport. Connect's own manager cannot tell whether a call was sent,
 * and can end the process with an unhandled error when a server closes an idle connection.
 */
export class Sessions {
  #latest: { session: http2.ClientHttp2Session; ready: Promise<void>; streams: number } | undefined;
  readonly #open = new Set<http2.ClientHttp2Session>();

  constructor(
    readonly authority: string,
    private readonly options: http2.SecureClientSessionOptions,
  ) {}

  async request(
    method: string,
    path: string,
    headers: http2.OutgoingHttpHeaders,
    options: http2.ClientSessionRequestOptions,
  ): Promise<http2.ClientHttp2Stream> {
    const latest = this.#latest && isUsable(this.#latest.session) ? this.#latest : (this.#latest = this.#connect());
    const { session } = latest;
    await latest.ready;
    if (!isUsable(session)) {
      throw new Unreachable("the connection is closing");
    }
    const stream = session.request({ ...headers, ":method": method, ":path": path }, options);
    // An idle connection does not keep the process alive.
    if (latest.streams++ === 0) {
      session.ref();
    }
    stream.once("close", () => {
      if (--latest.streams === 0) {
        session.unref();
      }
    });
    if ((stream.id ?? 0) > 2 ** 30) {
      // Stream numbers would run out.
      session.close();
    }
    return stream;
  }

  notifyResponseByteRead(): void {
    // Pings go out whether or not responses arrive.
  }

  close(): void {
    for (const session of this.#open) {
      session.destroy();
    }
  }

  #connect() {
    const session = http2.connect(this.authority, { maxSessionMemory: SESSION_MEMORY_MB, ...this.options });
    this.#open.add(session);
    const timer = setTimeout(() => {
      session.destroy(new Error("the HTTP/2 handshake timed out"));
    }, HANDSHAKE_MS);
    const ready = new Promise<void>((resolve, reject) => {
      session.once("remoteSettings", resolve);
      // Once it is ready, its streams report its errors.
      session.on("error", (cause: NodeJS.ErrnoException) => {
        reject(new Unreachable(cause.message || cause.code, { cause }));
      });
      session.once("close", () => {
        this.#open.delete(session);
        reject(new Unreachable("the connection was closed"));
      });
    }).finally(() => {
      clearTimeout(timer);
    });
    const opened = { session, ready, streams: 0 };
    const pings = setInterval(() => {
      if (opened.streams > 0 && isUsable(session)) {
        ping(session);
      }
    }, PING_INTERVAL_MS).unref();
    session.once("close", () => {
      clearInterval(pings);
    });
    return opened;
  }
}

/** Without pings, a watch would wait for ever on a peer that has vanished. */
function ping(session: http2.ClientHttp2Session): void {
  const timer = setTimeout(() => {
    session.destroy(new Error("a keep-alive ping had no answer"));
  }, PING_TIMEOUT_MS).unref();
  session.ping(() => {
    clearTimeout(timer);
  });
}

function isUsable(session: http2.ClientHttp2Session): boolean {
  return !session.closed && !session.destroyed;
}
