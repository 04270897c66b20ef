"""Stocks a shop, sells out, and lists the orders, on a `leadkey dev` of its own."""

from shop.v1 import shop_pb2, shop_pb2_grpc

import leadkey
from leadkey.errors import ConditionFailed
from leadkey.testing import DevServer

with DevServer("shop/v1/shop.proto") as dev, leadkey.Client(dev.address) as client:
    shop = shop_pb2_grpc.ShopStub(client.caller(dev.token("acme", subject="ada")))

    shop.CreateProduct(shop_pb2.CreateProductRequest(product=shop_pb2.Product(sku="A1", name="Anvil", stock=3)))
    order = shop_pb2.Order(customer_id="ada", lines=[shop_pb2.Order.Line(sku="A1", quantity=1)])
    try:
        for _ in range(4):
            # Each call gets an idempotency key of its own, so it is safe to retry.
            shop.PlaceOrder(shop_pb2.PlaceOrderRequest(order=order))
            print("in stock:", shop.GetProduct(shop_pb2.GetProductRequest(sku="A1")).stock)
    except ConditionFailed as error:
        print("refused:", error.reason)

    for page in leadkey.pages(shop.ListOrders, shop_pb2.ListOrdersRequest(customer_id="ada", page_size=2)):
        print("orders on this page:", len(page.orders))
