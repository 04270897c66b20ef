// What both applications need: a client, their table, and the protocol that application.py describes.

import { createInterface } from "node:readline";

import { DynamoDB } from "@aws-sdk/client-dynamodb";

export const dynamodb = new DynamoDB({ endpoint: process.argv[2] });

/** The time and the next random id, which the test may choose for each call. */
export const given = {};

/** Every key is a pair of text attributes, and every index is global and projects everything. */
export async function createTable(TableName, key, indexes, ttl) {
  const schema = ([partition, sort]) => [
    { AttributeName: partition, KeyType: "HASH" },
    { AttributeName: sort, KeyType: "RANGE" },
  ];
  await dynamodb.createTable({
    TableName,
    BillingMode: "PAY_PER_REQUEST",
    KeySchema: schema(key),
    AttributeDefinitions: [key, ...Object.values(indexes)]
      .flat()
      .map((AttributeName) => ({ AttributeName, AttributeType: "S" })),
    GlobalSecondaryIndexes: Object.entries(indexes).map(([IndexName, indexKey]) => ({
      IndexName,
      KeySchema: schema(indexKey),
      Projection: { ProjectionType: "ALL" },
    })),
  });
  await dynamodb.updateTimeToLive({ TableName, TimeToLiveSpecification: { AttributeName: ttl, Enabled: true } });
}

export async function serve(calls) {
  for await (const line of createInterface({ input: process.stdin })) {
    const { call, args, now, id } = JSON.parse(line);
    Object.assign(given, { now: new Date(now), id });
    try {
      console.log(JSON.stringify({ value: (await calls[call](...args)) ?? null }));
    } catch (error) {
      const conflict = (error.cause ?? error).name === "ConditionalCheckFailedException";
      console.log(JSON.stringify({ error: error.stack, conflict }));
    }
  }
}
