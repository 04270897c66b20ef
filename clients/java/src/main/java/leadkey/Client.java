package leadkey;

import io.grpc.ChannelCredentials;
import io.grpc.ConnectivityState;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.regex.Pattern;

/** A connection to Leadkey, for all of a process's callers and threads. The first call opens it. */
public final class Client implements AutoCloseable {
  private static final Pattern LOCAL = Pattern.compile("unix:.+|(localhost|127(\\.\\d+){3}|\\[::1\\]):\\d+");
  private static final long RECONNECT_MILLIS = 500;

  final Duration timeout;
  final int attempts;
  private final ManagedChannel channel;

  private Client(Builder settings) {
    String address = settings.address == null || settings.address.isEmpty() ? "127.0.0.1:7070" : settings.address;
    if (settings.tls == null && !settings.plaintext && !LOCAL.matcher(address).matches()) {
      throw new IllegalArgumentException(
          address + " is not a loopback HOST:PORT or unix:PATH: set tls, or plaintext to send tokens in the clear");
    }
    if (settings.timeout.compareTo(Duration.ZERO) <= 0 || settings.attempts < 1) {
      throw new IllegalArgumentException("timeout and attempts must be above zero");
    }
    timeout = settings.timeout;
    attempts = settings.attempts;
    var credentials = Objects.requireNonNullElseGet(settings.tls, InsecureChannelCredentials::create);
    ManagedChannelBuilder<?> builder;
    if (address.startsWith("unix:")) {
      String path = Path.of(address.substring("unix:".length())).toUri().getRawPath();
      // The default authority is the socket's path, which HTTP/2 forbids.
      builder = Grpc.newChannelBuilder("unix://" + path, credentials).overrideAuthority("localhost");
    } else {
      builder = Grpc.newChannelBuilder(address, credentials);
    }
    // The sidecar bounds its pages, which can pass gRPC's 4 MB. A retry policy from DNS would resend writes.
    builder.maxInboundMessageSize(Integer.MAX_VALUE).disableServiceConfigLookUp();
    // Without pings, a watch would wait for ever on a peer that has vanished.
    builder.keepAliveTime(60, TimeUnit.SECONDS).keepAliveTimeout(20, TimeUnit.SECONDS);
    settings.customizer.accept(builder);
    channel = builder.build();
    keepReconnecting();
  }

  /** A sidecar is back in moments, and gRPC's own pauses grow to two minutes. */
  private void keepReconnecting() {
    ConnectivityState state = channel.getState(false);
    if (state == ConnectivityState.TRANSIENT_FAILURE) {
      CompletableFuture.delayedExecutor(RECONNECT_MILLIS, TimeUnit.MILLISECONDS, Runnable::run).execute(() -> {
        channel.resetConnectBackoff();
        keepReconnecting();
      });
    } else if (state != ConnectivityState.SHUTDOWN) {
      channel.notifyWhenStateChanged(state, this::keepReconnecting);
    }
  }

  public static Builder builder() {
    return new Builder();
  }

  /** Calls with a JWT, or with the value of an authorization header. It is cheap: make one for each request. */
  public Caller caller(String token) {
    Objects.requireNonNull(token, "token");
    return caller(() -> token);
  }

  /** For a token that gets renewed. The supplier gives one identity's current token, once a call. */
  public Caller caller(Supplier<String> token) {
    return new Caller(this, token, null, null);
  }

  /** The stock channel, for health checks and reflection. */
  public ManagedChannel channel() {
    return channel;
  }

  /** Ends the connection and the calls on it. */
  @Override
  public void close() {
    channel.shutdownNow();
  }

  /** Where and how to connect. The defaults suit a sidecar on loopback. */
  public static final class Builder {
    private String address = System.getenv("LEADKEY_ADDRESS");
    private ChannelCredentials tls;
    private boolean plaintext;
    private Duration timeout = Duration.ofSeconds(10);
    private int attempts = 5;
    private Consumer<ManagedChannelBuilder<?>> customizer = builder -> {};

    private Builder() {}

    /** HOST:PORT or unix:PATH. The default is $LEADKEY_ADDRESS, else 127.0.0.1:7070. */
    public Builder address(String address) {
      this.address = address;
      return this;
    }

    /** Needed to reach another machine, unless {@link #plaintext} is set. */
    public Builder tls(ChannelCredentials tls) {
      this.tls = tls;
      return this;
    }

    /** Allows tokens to cross the network in the clear. */
    public Builder plaintext() {
      plaintext = true;
      return this;
    }

    /** Covers all the attempts of a call that has no deadline. The default is 10 seconds. */
    public Builder timeout(Duration timeout) {
      this.timeout = timeout;
      return this;
    }

    /** The most times that one call is sent. The default is 5. */
    public Builder attempts(int attempts) {
      this.attempts = attempts;
      return this;
    }

    /** Has the last word on the channel: for interceptors, executors and the like. */
    public Builder channel(Consumer<ManagedChannelBuilder<?>> customizer) {
      this.customizer = customizer;
      return this;
    }

    public Client build() {
      return new Client(this);
    }
  }
}
