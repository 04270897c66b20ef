// Reads google.rpc.ErrorInfo and RetryInfo, for which Protobuf-ES ships no code.

import { fromBinary } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { DurationSchema } from "@bufbuild/protobuf/wkt";

export interface Detail {
  type: string;
  value: Uint8Array;
}

export interface Refusal {
  reason?: string;
  info?: Record<string, string>;
  retryAfterMs?: number | undefined;
}

const ERROR_INFO = { reason: 1, domain: 2, metadata: 3 };
const MAP_ENTRY = { key: 1, value: 2 };
const RETRY_INFO = { delay: 1 };

/** Empty where the details are not Leadkey's, or are damaged. */
export function readDetails(details: Detail[]): Refusal {
  const find = (name: string) => details.find(({ type }) => type === `google.rpc.${name}`)?.value ?? new Uint8Array();
  try {
    const info = find("ErrorInfo");
    if (text(info, ERROR_INFO.domain) !== "leadkey") {
      return {};
    }
    const entries = values(info, ERROR_INFO.metadata);
    const [delay] = values(find("RetryInfo"), RETRY_INFO.delay).map((bytes) => fromBinary(DurationSchema, bytes));
    return {
      reason: text(info, ERROR_INFO.reason),
      info: Object.fromEntries(entries.map((entry) => [text(entry, MAP_ENTRY.key), text(entry, MAP_ENTRY.value)])),
      retryAfterMs: delay && Number(delay.seconds) * 1e3 + delay.nanos / 1e6,
    };
  } catch {
    return {};
  }
}

function text(message: Uint8Array, field: number): string {
  return new TextDecoder().decode(values(message, field).at(-1));
}

function values(message: Uint8Array, field: number): Uint8Array[] {
  const found = [];
  for (const reader = new BinaryReader(message); reader.pos < reader.len;) {
    const [number, type] = reader.tag();
    if (number === field && type === WireType.LengthDelimited) {
      found.push(reader.bytes());
    } else {
      reader.skip(type, number);
    }
  }
  return found;
}
