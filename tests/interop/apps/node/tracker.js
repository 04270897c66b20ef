// An issue tracker on ElectroDB: three entities in one table, with a version checked by `where`.

import { DynamoDBDocumentClient } from "@aws-sdk/lib-dynamodb";
import { Entity } from "electrodb";

import { createTable, dynamodb, given, serve } from "./common.js";

const table = "tracker";
const options = { table, client: DynamoDBDocumentClient.from(dynamodb) };
const model = (entity) => ({ service: "tracker", entity, version: "1" });
const required = { type: "string", required: true };
const version = { type: "number", default: 1 };

function stamps(type, now) {
  return {
    createdAt: { type, readOnly: true, required: true, default: now, set: now },
    updatedAt: { type, watch: "*", required: true, default: now, set: now },
  };
}

const repository = new Entity(
  {
    model: model("repository"),
    attributes: {
      owner: required,
      name: required,
      description: { type: "string", default: "" },
      isPrivate: { type: "boolean", required: true },
      stars: { type: "number", default: 0 },
      topics: { type: "set", items: "string" },
      settings: {
        type: "map",
        required: true,
        properties: {
          defaultBranch: required,
          allowForks: { type: "boolean", default: true },
          reviewers: { type: "list", items: { type: "string" }, default: [] },
        },
      },
      version,
      ...stamps("string", () => given.now.toISOString()),
    },
    indexes: {
      primary: {
        collection: "project",
        pk: { field: "pk", composite: ["owner", "name"] },
        sk: { field: "sk", composite: [] },
      },
      byOwner: {
        index: "gsi1pk-gsi1sk-index",
        pk: { field: "gsi1pk", composite: ["owner"] },
        sk: { field: "gsi1sk", composite: ["isPrivate", "name"] },
      },
    },
  },
  options,
);

const issue = new Entity(
  {
    model: model("issue"),
    attributes: {
      owner: required,
      name: required,
      number: { type: "number", required: true, padding: { length: 6, char: "0" } },
      title: required,
      body: { type: "string", default: "" },
      status: { type: ["Open", "Closed"], default: "Open" },
      assignee: { type: "string" },
      labels: { type: "list", items: { type: "string" }, default: [] },
      comments: {
        type: "list",
        items: { type: "map", properties: { author: required, text: required } },
        default: [],
      },
      version,
      ...stamps("number", () => given.now.getTime()),
    },
    indexes: {
      primary: {
        collection: "project",
        pk: { field: "pk", composite: ["owner", "name"] },
        sk: { field: "sk", composite: ["number"] },
      },
      // With no `condition`, an issue that is created with no assignee is in it, under an empty one.
      byAssignee: {
        index: "gsi2pk-gsi2sk-index",
        pk: { field: "gsi2pk", composite: ["assignee"] },
        sk: { field: "gsi2sk", composite: ["status", "number"] },
      },
      // Sparse: a closed issue is not in it.
      byOwner: {
        index: "gsi3pk-gsi3sk-index",
        condition: ({ status }) => status === "Open",
        pk: { field: "gsi3pk", composite: ["owner"] },
        sk: { field: "gsi3sk", composite: ["status", "name", "number"] },
      },
    },
  },
  options,
);

const invitation = new Entity(
  {
    model: model("invitation"),
    attributes: { email: required, code: required, invitedBy: required, expiresAt: { type: "number", required: true } },
    indexes: {
      primary: { pk: { field: "pk", composite: ["email"] }, sk: { field: "sk", composite: ["code"] } },
    },
  },
  options,
);

const entities = { repository, issue, invitation };
const data = async (operation, options) => (await operation.go(options)).data;

await serve({
  createTable: () =>
    createTable(
      table,
      ["pk", "sk"],
      Object.fromEntries([1, 2, 3].map((n) => [`gsi${n}pk-gsi${n}sk-index`, [`gsi${n}pk`, `gsi${n}sk`]])),
      "expiresAt",
    ),
  create: (entity, item) => data(entities[entity].create(item)),
  get: (entity, key) => data(entities[entity].get(key)),
  query: (entity, index, key) => data(entities[entity].query[index](key), { pages: "all" }),
  remove: (entity, key) => data(entities[entity].remove(key)),

  /** `changes` has the arguments of ElectroDB's `set`, `remove`, `append` and so on, by name. */
  patch(entity, key, version, changes) {
    let patch = entities[entity].patch(key).add({ version: 1 });
    for (const [method, argument] of Object.entries(changes)) {
      patch = patch[method](argument);
    }
    return data(
      patch.where((attributes, { eq }) => eq(attributes.version, version)),
      { response: "all_new" },
    );
  },
});
