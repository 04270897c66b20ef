"""Calls the shop through stock gRPC stubs: python client.py [ADDRESS], with a token in LEADKEY_TOKEN."""

import os
import sys
import uuid

import grpc
from google.rpc import error_details_pb2
from grpc_status import rpc_status
from shop.v1 import shop_pb2, shop_pb2_grpc


def reason(error: grpc.RpcError) -> str:
    """The permanent name of a refusal, or nothing where the call never reached Leadkey."""
    status = rpc_status.from_call(error)
    info = error_details_pb2.ErrorInfo()
    for detail in status.details if status else []:
        detail.Unpack(info)
    return str(info.reason)


def main(address: str, token: str) -> None:
    # Over a Unix socket, some versions of grpcio send the socket's path as the authority, which HTTP/2 forbids.
    channel = grpc.insecure_channel(address, options=[("grpc.default_authority", "localhost")])
    shop = shop_pb2_grpc.ShopStub(channel)
    caller = [("authorization", f"Bearer {token}")]
    sku = uuid.uuid4().hex

    def show_stock() -> None:
        product, call = shop.GetProduct.with_call(shop_pb2.GetProductRequest(sku=sku), metadata=caller)
        print(f"stock {product.stock}, cache {dict(call.initial_metadata())['leadkey-cache']}")

    def buy(key: str) -> str:
        order = shop_pb2.Order(customer_id="dev", lines=[shop_pb2.Order.Line(sku=sku, quantity=2)])
        placed = shop.PlaceOrder(shop_pb2.PlaceOrderRequest(order=order), metadata=[*caller, ("idempotency-key", key)])
        return str(placed.order.order_id)

    shop.CreateProduct(shop_pb2.CreateProductRequest(product=shop_pb2.Product(sku=sku, stock=2)), metadata=caller)
    show_stock()
    show_stock()
    key = str(uuid.uuid4())
    print("the repeat returns the same order:", buy(key) == buy(key))
    try:
        buy(str(uuid.uuid4()))
    except grpc.RpcError as error:
        print("refused:", error.code().name, reason(error))
    show_stock()


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:7070", os.environ["LEADKEY_TOKEN"])
