// A private `leadkey dev` for tests.

import { type ChildProcess, execFile, spawn } from "node:child_process";
import { promisify } from "node:util";

const PATIENCE_MS = 60_000;

export interface Identity {
  /** The default is "acme". */
  tenant?: string | undefined;
  /** The default is "dev". */
  subject?: string | undefined;
  /** The default is every scope that the schema names. */
  scopes?: string[] | undefined;
  /** Read as JSON, or else as text. */
  claims?: Record<string, string> | undefined;
}

export class DevServer {
  private constructor(
    readonly address: string,
    private readonly child: ChildProcess,
    private readonly closed: Promise<unknown>,
  ) {}

  /**
   * Runs `leadkey dev` with these arguments on a free port, and resolves once it serves. The program is $LEADKEY_BIN,
   * else `leadkey` on PATH. With no arguments it serves the example shop.
   */
  static start(...options: string[]): Promise<DevServer> {
    const child = spawn(process.env["LEADKEY_BIN"] || "leadkey", ["dev", "--listen=127.0.0.1:0", ...options], {
      stdio: ["ignore", "pipe", "pipe"],
    });
    const closed = new Promise((resolve) => child.on("close", resolve));
    const patience = setTimeout(() => child.kill("SIGKILL"), PATIENCE_MS);
    return new Promise<DevServer>((resolve, reject) => {
      let printed = "";
      const read = (text: string) => {
        printed += text;
        const address = /^grpc: +(\S+)$.*^Ready\./ms.exec(printed)?.[1];
        if (address) {
          // The streams go on flowing, so that the server never blocks on its log.
          child.stdout.off("data", read);
          child.stderr.off("data", read);
          resolve(new DevServer(address, child, closed));
        }
      };
      child.stdout.setEncoding("utf8").on("data", read);
      child.stderr.setEncoding("utf8").on("data", read);
      child.on("error", (error) => (printed += error.message));
      child.on("close", () => {
        reject(new Error(`\`leadkey dev\` did not start:\n${printed}`));
      });
    }).finally(() => {
      clearTimeout(patience);
    });
  }

  /** A token that this server accepts. */
  async token({ tenant = "acme", subject = "dev", scopes, claims = {} }: Identity = {}): Promise<string> {
    const { stdout } = await promisify(execFile)(this.child.spawnfile, [
      "token",
      `--address=${this.address}`,
      `--tenant=${tenant}`,
      `--subject=${subject}`,
      ...(scopes?.length === 0 ? [""] : (scopes ?? [])).map((scope) => `--scope=${scope}`),
      ...Object.entries(claims).map(([name, value]) => `--claim=${name}=${value}`),
    ]);
    return stdout.trim();
  }

  async close(): Promise<void> {
    this.child.kill();
    await this.closed;
  }
}
