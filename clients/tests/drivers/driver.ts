// The TypeScript client's driver. ../driver.py describes the commands.

import { randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";

import { type DescMethodUnary, fromBinary, type Message, toBinary } from "@bufbuild/protobuf";
import { type CallOptions, createClient, type Transport } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { type Caller, Client, LeadkeyError, pages } from "leadkey";
import { DevServer } from "leadkey/testing";

import { Audit, Changes, type ProductChange, ProductChangeSchema, Shop } from "./shop/v1/shop_pb.js";

type Command = Partial<Record<string, string>>;
type Answer = Record<string, string | number | null | undefined>;
type Send = (request: unknown, options?: CallOptions) => Promise<Message>;

let client: Client | undefined;
let caller: Caller;
let dev: DevServer;
let next: () => Promise<IteratorResult<ProductChange, unknown>>;
let watching: AbortController | undefined;

const number = (text?: string) => (text === undefined ? undefined : Number(text));
const bytes = (text = "") => Buffer.from(text, "hex");
const hex = (encoded: Uint8Array) => Buffer.from(encoded).toString("hex");
const find = (name?: string) => [...Shop.methods, ...Audit.methods].find((it) => it.name === name) as DescMethodUnary;
const stub = (method: DescMethodUnary, transport: Transport) =>
  createClient(method.parent, transport)[method.localName] as unknown as Send;

async function call(it: Command): Promise<Answer> {
  const method = find(it.method);
  const headers = Object.entries({ "idempotency-key": it.key, [it.header ?? ""]: it.value });
  let cache;
  const request = it.unencodable ? { quantity: "many" } : fromBinary(method.input, bytes(it.request));
  const response = await stub(method, caller)(request, {
    headers: headers.filter((header): header is [string, string] => header[1] !== undefined),
    timeoutMs: number(it.timeout_ms),
    signal: it.cancel_ms ? AbortSignal.timeout(Number(it.cancel_ms)) : undefined,
    onHeader: (received) => (cache = received.get("leadkey-cache")),
  });
  return { response: hex(toBinary(method.output, response)), cache, session: caller.session };
}

async function watch(it: Command): Promise<undefined> {
  const changes = createClient(Changes, caller);
  const { signal } = (watching = new AbortController());
  await new Promise((onHeader, reject) => {
    const options = { signal, timeoutMs: number(it.timeout_ms), onHeader };
    const request = fromBinary(Changes.method.watchProducts.input, bytes(it.request));
    const stream = it.method === "WatchOnce" ? changes.watchOnce({}, options) : changes.watchProducts(request, options);
    const responses = stream[Symbol.asyncIterator]();
    // Connect sends nothing until the first response is asked for.
    const first = responses.next();
    first.catch(reject);
    next = () => ((next = () => responses.next()), first);
  });
}

async function race(it: Command, client: Client): Promise<Answer> {
  const { address = "", token = "" } = it;
  const method = find(it.method);
  const request = fromBinary(method.input, bytes(it.request));
  const stock = stub(method, createGrpcTransport({ baseUrl: `http://${address}` }));
  const ours = stub(method, client.caller(token));
  const authorization = `Bearer ${token}`;
  const headers = (): Record<string, string> =>
    it.method === "PlaceOrder" ? { authorization, "idempotency-key": randomUUID() } : { authorization };
  const sides = [
    () => stock(request, { timeoutMs: 10_000, headers: headers() }),
    () => (it.fresh ? stub(method, client.caller(token)) : ours)(request),
  ].map((send) => ({ send, taken: [] as number[] }));
  const count = Number(it.count);
  for (let i = 0; i < 2 * count; i++) {
    for (const { send, taken } of sides) {
      const start = performance.now();
      await send();
      taken.push((performance.now() - start) * 1e6);
    }
  }
  const [stock_ns, ours_ns] = sides.map(({ taken }) => taken.slice(count).sort((a, b) => a - b)[count >> 1]);
  return { stock_ns, ours_ns };
}

async function obey(it: Command): Promise<Answer | undefined> {
  switch (it.op) {
    case "connect":
      client?.close();
      client = new Client({
        address: it.address,
        timeoutMs: number(it.timeout_ms),
        attempts: number(it.attempts),
        tls: it.ca ? { ca: await readFile(it.ca) } : undefined,
        plaintext: Boolean(it.plaintext),
      });
      return;
    case "caller": {
      const token = it.token ?? (() => readFile(it.token_file ?? "", "utf8"));
      caller = client?.caller(token, { actFor: it.tenant, session: it.session }) ?? caller;
      return;
    }
    case "call":
      return call(it);
    case "pages": {
      const { input, output } = Shop.method.listOrders;
      const found = [];
      for await (const page of pages(createClient(Shop, caller).listOrders, fromBinary(input, bytes(it.request)))) {
        found.push(hex(toBinary(output, page)));
      }
      return { pages: found.join() };
    }
    case "watch":
      return watch(it);
    case "next":
      return { response: hex(toBinary(ProductChangeSchema, (await next()).value as ProductChange)) };
    case "unwatch":
      watching?.abort();
      return;
    case "burst": {
      const method = find(it.method ?? "PlaceOrder");
      const request = fromBinary(method.input, bytes(it.request));
      await Promise.all(Array.from({ length: Number(it.count) }, () => stub(method, caller)(request)));
      return;
    }
    case "outcome": {
      const details = [{ typeUrl: "type.googleapis.com/google.rpc.ErrorInfo", value: bytes(it.info) }];
      const error = LeadkeyError.fromStatus({ code: Number(it.code), message: "", details });
      return error && describe(error);
    }
    case "dev": {
      dev = await DevServer.start(...(it.arguments ?? "").split("\n"));
      const scopes = it.scopes ? it.scopes.split(" ") : [];
      const token = await dev.token({ subject: "ada", scopes, claims: { [it.claim ?? ""]: "gold" } });
      return { address: dev.address, token };
    }
    case "stop":
      await dev.close();
      return;
    case "race":
      return client && race(it, client);
  }
  throw new Error("no such command");
}

function describe(error: unknown): Answer {
  if (!(error instanceof LeadkeyError)) {
    return { thrown: String(error) };
  }
  const { code, reason, message, field, budget } = error;
  return { code, reason, message, field, budget, retry_after_ms: error.retryAfterMs, key: error.idempotencyKey };
}

for await (const line of createInterface(process.stdin)) {
  const answer = await obey(Object.fromEntries(new URLSearchParams(line))).catch(describe);
  const fields = Object.entries(answer ?? {}).flatMap(([name, value]) =>
    value == null ? [] : [[name, String(value)]],
  );
  console.log(new URLSearchParams(Object.fromEntries(fields) as Record<string, string>).toString());
}
