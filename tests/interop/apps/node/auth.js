// Auth.js's DynamoDB adapter, with the table and the client options that its guide gives.

import { DynamoDBAdapter } from "@auth/dynamodb-adapter";
import { DynamoDBDocument } from "@aws-sdk/lib-dynamodb";

import { createTable, dynamodb, given, serve } from "./common.js";

const marshallOptions = { convertEmptyValues: true, removeUndefinedValues: true, convertClassInstanceToMap: true };
const adapter = DynamoDBAdapter(DynamoDBDocument.from(dynamodb, { marshallOptions }));

// The adapter takes its ids from here.
const randomUUID = crypto.randomUUID.bind(crypto);
crypto.randomUUID = () => given.id ?? randomUUID();

/** Auth.js hands its adapter these two properties as dates. */
function withDates(argument) {
  for (const name of ["expires", "emailVerified"]) {
    if (argument[name]) {
      argument[name] = new Date(argument[name]);
    }
  }
  return argument;
}

const calls = Object.entries(adapter).map(([name, call]) => [name, (argument) => call(withDates(argument))]);

await serve({
  ...Object.fromEntries(calls),
  createTable: () => createTable("next-auth", ["pk", "sk"], { GSI1: ["GSI1PK", "GSI1SK"] }, "expires"),
});
