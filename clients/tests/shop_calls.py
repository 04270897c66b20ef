from shop.v1 import shop_pb2

GET = shop_pb2.GetProductRequest(sku="A1")
LIST = shop_pb2.ListOrdersRequest(customer_id="ada", page_size=2)
COMPARE = shop_pb2.CompareRequest(left="A1", right="A2")
SEARCH = shop_pb2.FindPhotosRequest(embedding=[1, 0])
# A write with no key, and one marked IDEMPOTENT.
RESTOCK = shop_pb2.RestockRequest(sku="A1", quantity=5)
ORDER = shop_pb2.PlaceOrderRequest(order={"customer_id": "ada", "lines": [{"sku": "A1", "quantity": 1}]})
