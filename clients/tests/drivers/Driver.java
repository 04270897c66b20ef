import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.stream.Collectors.joining;

import com.google.protobuf.Any;
import com.google.protobuf.ByteString;
import com.google.protobuf.Message;
import io.grpc.Context;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Metadata;
import io.grpc.StatusRuntimeException;
import io.grpc.TlsChannelCredentials;
import io.grpc.stub.MetadataUtils;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.stream.Stream;
import leadkey.Caller;
import leadkey.Client;
import leadkey.LeadkeyException;
import leadkey.Pages;
import leadkey.testing.DevServer;
import shop.v1.AuditGrpc;
import shop.v1.ChangesGrpc;
import shop.v1.ShopGrpc;
import shop.v1.ShopGrpc.ShopBlockingStub;
import shop.v1.ShopOuterClass;

/** The Java client's driver. ../driver.py describes the commands. */
final class Driver {
  private static final HexFormat HEX = HexFormat.of();

  private final Map<String, String> command = new HashMap<>();
  private Client client;
  private Caller caller;
  private DevServer dev;
  private Iterator<ShopOuterClass.ProductChange> changes;
  private CompletableFuture<Boolean> firstChange;
  private Context.CancellableContext watching = Context.ROOT.withCancellation();

  public static void main(String[] arguments) {
    var driver = new Driver();
    new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().forEach(driver::answer);
  }

  private void answer(String line) {
    command.clear();
    for (String pair : line.split("&")) {
      String[] parts = pair.split("=", 2);
      command.put(parts[0], URLDecoder.decode(parts[1], UTF_8));
    }
    Map<String, Object> answer;
    try {
      answer = obey();
    } catch (StatusRuntimeException | ExecutionException | LeadkeyException thrown) {
      var error = LeadkeyException.from(thrown);
      answer = Map.of("code", error.code().value(), "reason", error.reason(), "message", error.getMessage(),
          "field", error.field().orElse(""), "budget", error.budget().orElse(""), "key", error.idempotencyKey().orElse(""),
          "retry_after_ms", error.retryAfter().map(delay -> "" + delay.toMillis()).orElse(""));
    } catch (Exception thrown) {
      answer = Map.of("thrown", thrown);
    }
    System.out.println(answer.entrySet().stream()
        .map(field -> field.getKey() + "=" + URLEncoder.encode(field.getValue().toString(), UTF_8))
        .collect(joining("&")));
  }

  private Map<String, Object> obey() throws Exception {
    switch (command.get("op")) {
      case "connect" -> connect();
      case "caller" -> {
        String file = command.get("token_file");
        caller = file == null ? client.caller(command.get("token")) : client.caller(() -> read(file));
        caller = (has("tenant") ? caller.actingFor(command.get("tenant")) : caller).withSession(command.get("session"));
      }
      case "call" -> {
        return call();
      }
      case "pages" -> {
        var pages = new ArrayList<String>();
        Pages.of(ShopGrpc.newBlockingStub(caller)::listOrders, ShopOuterClass.ListOrdersRequest.parseFrom(bytes("request")))
            .forEach(page -> pages.add(HEX.formatHex(page.toByteArray())));
        return Map.of("pages", String.join(",", pages));
      }
      case "watch" -> watch();
      case "next" -> {
        firstChange.get();
        return Map.of("response", HEX.formatHex(changes.next().toByteArray()));
      }
      case "unwatch" -> watching.close();
      case "burst" -> {
        var request = ShopOuterClass.PlaceOrderRequest.parseFrom(bytes("request"));
        var shop = ShopGrpc.newFutureStub(caller);
        for (var call : Stream.generate(() -> shop.placeOrder(request)).limit(number("count")).toList()) {
          call.get();
        }
      }
      case "outcome" -> {
        var info = Any.newBuilder().setTypeUrl("type.googleapis.com/google.rpc.ErrorInfo").setValue(ByteString.copyFrom(bytes("info")));
        var error = LeadkeyException.fromStatus(com.google.rpc.Status.newBuilder().setCode(number("code")).addDetails(info).build());
        if (error.isPresent()) {
          throw error.get();
        }
      }
      case "dev" -> {
        dev = DevServer.start(command.get("arguments").split("\n"));
        var scopes = Stream.of(command.get("scopes").split(" ")).filter(scope -> !scope.isEmpty()).toList();
        return Map.of("address", dev.address(), "token", dev.token("acme", "ada", scopes, Map.of(command.get("claim"), "gold")));
      }
      case "stop" -> dev.close();
      case "race" -> {
        return race();
      }
      default -> throw new IllegalArgumentException("no such command");
    }
    return Map.of();
  }

  private void connect() throws IOException {
    if (client != null) {
      client.close();
    }
    var builder = Client.builder();
    if (has("address")) builder.address(command.get("address"));
    if (has("timeout_ms")) builder.timeout(Duration.ofMillis(number("timeout_ms")));
    if (has("attempts")) builder.attempts(number("attempts"));
    if (has("plaintext")) builder.plaintext();
    if (has("ca")) builder.tls(TlsChannelCredentials.newBuilder().trustManager(new File(command.get("ca"))).build());
    client = builder.build();
  }

  private Map<String, Object> call() throws Exception {
    var headers = new AtomicReference<Metadata>();
    var shop = ShopGrpc.newBlockingStub(caller)
        .withInterceptors(MetadataUtils.newCaptureMetadataInterceptor(headers, new AtomicReference<>()));
    if (has("key")) shop = shop.withOption(Caller.IDEMPOTENCY_KEY, command.get("key"));
    if (has("header")) shop = attach(shop, command.get("header"), command.get("value"));
    if (has("timeout_ms")) shop = shop.withDeadlineAfter(number("timeout_ms"), MILLISECONDS);
    var stub = shop;
    try (var context = Context.current().withCancellation()) {
      if (has("cancel_ms")) CompletableFuture.delayedExecutor(number("cancel_ms"), MILLISECONDS).execute(context::close);
      Message response = context.call(() -> method().apply(stub));
      return Map.of("response", HEX.formatHex(response.toByteArray()), "session", Objects.toString(caller.session(), ""),
          "cache", Objects.toString(headers.get().get(header("leadkey-cache")), ""));
    }
  }

  private void watch() throws Exception {
    var live = new CompletableFuture<Void>();
    var plain = ChangesGrpc.newBlockingStub(caller).withOption(Caller.WHEN_LIVE, () -> live.complete(null));
    if (has("idle_ms")) plain = plain.withExecutor(CompletableFuture.delayedExecutor(number("idle_ms"), MILLISECONDS));
    var stub = has("timeout_ms") ? plain.withDeadlineAfter(number("timeout_ms"), MILLISECONDS) : plain;
    watching = Context.ROOT.withCancellation();
    changes = watching.call(() -> command.get("method").equals("WatchOnce")
        ? stub.watchOnce(ShopOuterClass.WatchOnceRequest.getDefaultInstance())
        : stub.watchProducts(ShopOuterClass.WatchProductsRequest.parseFrom(bytes("request"))));
    // A blocking stub hears nothing until it is iterated.
    firstChange = CompletableFuture.supplyAsync(changes::hasNext, task -> new Thread(task).start());
    CompletableFuture.anyOf(live, firstChange).get();
  }

  private Function<ShopBlockingStub, Message> method() throws IOException {
    byte[] bytes = bytes("request");
    return switch (command.get("method")) {
      case "GetProduct" -> bind(ShopBlockingStub::getProduct, ShopOuterClass.GetProductRequest.parseFrom(bytes));
      case "ListOrders" -> bind(ShopBlockingStub::listOrders, ShopOuterClass.ListOrdersRequest.parseFrom(bytes));
      case "Restock" -> bind(ShopBlockingStub::restock, ShopOuterClass.RestockRequest.parseFrom(bytes));
      case "PlaceOrder" -> bind(ShopBlockingStub::placeOrder, ShopOuterClass.PlaceOrderRequest.parseFrom(bytes));
      case "Attach" -> bind((shop, request) -> AuditGrpc.newBlockingStub(shop.getChannel()).attach(request),
          ShopOuterClass.AttachRequest.parseFrom(bytes));
      case "FindPhotos" -> bind((shop, request) -> AuditGrpc.newBlockingStub(shop.getChannel()).findPhotos(request),
          ShopOuterClass.FindPhotosRequest.parseFrom(bytes));
      default -> bind((shop, request) -> AuditGrpc.newBlockingStub(shop.getChannel()).compare(request),
          ShopOuterClass.CompareRequest.parseFrom(bytes));
    };
  }

  private Map<String, Object> race() throws IOException {
    var channel = Grpc.newChannelBuilder(command.get("address"), InsecureChannelCredentials.create()).build();
    String token = command.get("token");
    var stock = attach(ShopGrpc.newBlockingStub(channel), "authorization", "Bearer " + token);
    var ours = ShopGrpc.newBlockingStub(client.caller(token));
    var send = method();
    boolean isKeyed = command.get("method").equals("PlaceOrder");
    boolean isFresh = has("fresh");
    List<Runnable> sides = List.of(
        () -> send.apply((isKeyed ? attach(stock, "idempotency-key", UUID.randomUUID().toString()) : stock)
            .withDeadlineAfter(10_000, MILLISECONDS)),
        () -> send.apply(isFresh ? ShopGrpc.newBlockingStub(client.caller(token)) : ours));
    int count = number("count");
    long[][] taken = new long[2][count];
    // The second half overwrites the first, which warms up.
    for (int i = 0; i < 2 * count; i++) {
      for (int side = 0; side < 2; side++) {
        long start = System.nanoTime();
        sides.get(side).run();
        taken[side][i % count] = System.nanoTime() - start;
      }
    }
    channel.shutdownNow();
    Stream.of(taken).forEach(Arrays::sort);
    return Map.of("stock_ns", taken[0][count / 2], "ours_ns", taken[1][count / 2]);
  }

  private static <Q> Function<ShopBlockingStub, Message> bind(BiFunction<ShopBlockingStub, Q, Message> method, Q request) {
    return shop -> method.apply(shop, request);
  }

  private static ShopBlockingStub attach(ShopBlockingStub shop, String name, String value) {
    var headers = new Metadata();
    headers.put(header(name), value);
    return shop.withInterceptors(MetadataUtils.newAttachHeadersInterceptor(headers));
  }

  private static Metadata.Key<String> header(String name) {
    return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
  }

  private static String read(String file) {
    try {
      return Files.readString(Path.of(file));
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
  }

  private boolean has(String name) {
    return command.containsKey(name);
  }

  private int number(String name) {
    return Integer.parseInt(command.get(name));
  }

  private byte[] bytes(String name) {
    return HEX.parseHex(command.get(name));
  }
}
