export type { Caller, CallerOptions, Token } from "./caller.js";
export { Client } from "./client.js";
export type { ClientOptions } from "./connection.js";
export { LeadkeyError, type Reason } from "./errors.js";
export { pages } from "./pages.js";
