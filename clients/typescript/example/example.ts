// Stocks a shop, sells out, and lists the orders, on a `leadkey dev` of its own.

import { createClient } from "@connectrpc/connect";
import { Client, LeadkeyError, pages } from "leadkey";
import { DevServer } from "leadkey/testing";

import { Shop } from "./shop/v1/shop_pb.js";

const dev = await DevServer.start("shop/v1/shop.proto");
const client = new Client({ address: dev.address });
try {
  const shop = createClient(Shop, client.caller(await dev.token({ tenant: "acme", subject: "ada" })));

  await shop.createProduct({ product: { sku: "A1", name: "Anvil", stock: 3n } });
  try {
    for (let i = 0; i < 4; i++) {
      // Each call gets an idempotency key of its own, so it is safe to retry.
      await shop.placeOrder({ order: { customerId: "ada", lines: [{ sku: "A1", quantity: 1 }] } });
      console.log("in stock:", Number((await shop.getProduct({ sku: "A1" })).stock));
    }
  } catch (error) {
    if (!(error instanceof LeadkeyError && error.reason === "OUT_OF_STOCK")) {
      throw error;
    }
    console.log("refused:", error.reason);
  }

  for await (const page of pages(shop.listOrders, { customerId: "ada", pageSize: 2 })) {
    console.log("orders on this page:", page.orders.length);
  }
} finally {
  client.close();
  await dev.close();
}
