import io.grpc.StatusRuntimeException;
import leadkey.Client;
import leadkey.LeadkeyException;
import leadkey.Pages;
import leadkey.testing.DevServer;
import shop.v1.ShopGrpc;
import shop.v1.ShopOuterClass.CreateProductRequest;
import shop.v1.ShopOuterClass.GetProductRequest;
import shop.v1.ShopOuterClass.ListOrdersRequest;
import shop.v1.ShopOuterClass.Order;
import shop.v1.ShopOuterClass.PlaceOrderRequest;
import shop.v1.ShopOuterClass.Product;

/** Stocks a shop, sells out, and lists the orders, on a {@code leadkey dev} of its own. */
public final class Example {
  public static void main(String[] arguments) throws Exception {
    try (var dev = DevServer.start("src/main/proto/shop/v1/shop.proto");
        var client = Client.builder().address(dev.address()).build()) {
      var shop = ShopGrpc.newBlockingStub(client.caller(dev.token("acme", "ada")));

      var anvil = Product.newBuilder().setSku("A1").setName("Anvil").setStock(3);
      shop.createProduct(CreateProductRequest.newBuilder().setProduct(anvil).build());
      var order = Order.newBuilder().setCustomerId("ada").addLines(Order.Line.newBuilder().setSku("A1").setQuantity(1));
      try {
        for (int i = 0; i < 4; i++) {
          // Each call gets an idempotency key of its own, so it is safe to retry.
          shop.placeOrder(PlaceOrderRequest.newBuilder().setOrder(order).build());
          var product = shop.getProduct(GetProductRequest.newBuilder().setSku("A1").build());
          System.out.println("in stock: " + product.getStock());
        }
      } catch (StatusRuntimeException thrown) {
        var error = LeadkeyException.from(thrown);
        if (!error.reason().equals("OUT_OF_STOCK")) {
          throw thrown;
        }
        System.out.println("refused: " + error.reason());
      }

      var request = ListOrdersRequest.newBuilder().setCustomerId("ada").setPageSize(2).build();
      for (var page : Pages.of(shop::listOrders, request)) {
        System.out.println("orders on this page: " + page.getOrdersCount());
      }
    }
  }
}
