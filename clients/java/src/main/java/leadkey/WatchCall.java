package leadkey;

import com.google.protobuf.Descriptors.FieldDescriptor;
import com.google.protobuf.Message;
import io.grpc.CallOptions;
import io.grpc.ClientStreamTracer;
import io.grpc.Deadline;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.time.Duration;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** A watch, which its listener sees as one stream however often it is resumed. */
final class WatchCall<Q, R> extends RepeatedCall<Q, R> {
  private static final Metadata.Key<String> START = Caller.header("leadkey-resume-token");

  /** When to give up, if it has never been open. */
  private final Deadline openBy;
  /** Completes once the watch has had headers, or is over. */
  private final CompletableFuture<Void> firstOpening = new CompletableFuture<>();

  // Guarded by this.
  private int wanted;
  private int failures;
  private boolean isOpen;
  private boolean hasOpened;

  WatchCall(Caller caller, MethodDescriptor<Q, R> method, CallOptions options) {
    super(caller, method, options);
    openBy = Deadline.after(caller.client.timeout.toNanos(), TimeUnit.NANOSECONDS);
    this.options = options.withStreamTracerFactory(new HeaderTracer());
  }

  @Override
  public synchronized void request(int messages) {
    wanted = (int) Math.min((long) wanted + messages, Integer.MAX_VALUE);
    if (attempt != null) {
      attempt.request(messages);
    }
  }

  @Override
  public void halfClose() {
    // A deadline in the options would end the whole stream.
    firstOpening.orTimeout(openBy.timeRemaining(TimeUnit.NANOSECONDS), TimeUnit.NANOSECONDS).exceptionallyAsync(late -> {
      cancel(Status.DEADLINE_EXCEEDED.withDescription("the watch did not open in time"));
      return null;
    });
    sendAgain();
  }

  /** Each opening has the caller's current token. */
  @Override
  void sendAgain() {
    Metadata sent = copyOfHeaders();
    try {
      caller.addHeaders(sent, options, false);
    } catch (LeadkeyException refusal) {
      failIfIdle(refusal);
      return;
    }
    synchronized (this) {
      send(new Opening(), sent, wanted);
    }
  }

  @Override
  OptionalLong pauseAfter(LeadkeyException error) {
    // After BAD_TOKEN the caller may have a new token.
    boolean backsOff = Retries.isBrokenTransport(error) || isOpen && error.reason().equals(Reason.BAD_TOKEN);
    Duration pause = backsOff ? Retries.backoff(failures++) : error.retryAfter().orElse(null);
    isOpen = false;
    if (pause == null) {
      return OptionalLong.empty();
    }
    long nanos = Retries.withJitter(pause);
    boolean goesOn = hasOpened ? tokenField(request) != null : nanos < openBy.timeRemaining(TimeUnit.NANOSECONDS);
    boolean inTime = deadline() == null || nanos < deadline().timeRemaining(TimeUnit.NANOSECONDS);
    return goesOn && inTime ? OptionalLong.of(nanos) : OptionalLong.empty();
  }

  @Override
  LeadkeyException end(LeadkeyException last) {
    firstOpening.complete(null);
    return last;
  }

  @SuppressWarnings("unchecked") // A message's builder builds that same type.
  private void reach(Object token) {
    FieldDescriptor field = tokenField(request);
    if (field != null && token != null) {
      request = (Q) ((Message) request).toBuilder().setField(field, token).build();
    }
  }

  private static FieldDescriptor tokenField(Object message) {
    return message instanceof Message typed ? typed.getDescriptorForType().findFieldByName("resume_token") : null;
  }

  /** Hears headers as they arrive. The listener hears them on the call's executor, which may run much later. */
  private final class HeaderTracer extends ClientStreamTracer.Factory {
    @Override
    public ClientStreamTracer newClientStreamTracer(ClientStreamTracer.StreamInfo info, Metadata sent) {
      return new ClientStreamTracer() {
        @Override
        public void inboundHeaders() {
          firstOpening.complete(null);
        }
      };
    }
  }

  private final class Opening extends Listener<R> {
    @Override
    public void onHeaders(Metadata received) {
      boolean isFirst;
      synchronized (WatchCall.this) {
        isFirst = !hasOpened;
        isOpen = hasOpened = true;
        reach(received.get(START));
      }
      if (isFirst) {
        listener.onHeaders(received);
        options.getOption(Caller.WHEN_LIVE).run();
      }
    }

    @Override
    public void onMessage(R response) {
      FieldDescriptor field = tokenField(response);
      synchronized (WatchCall.this) {
        wanted--;
        failures = 0;
        reach(field == null ? null : ((Message) response).getField(field));
      }
      listener.onMessage(response);
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
      if (status.isOk()) {
        listener.onClose(status, trailers);
      } else {
        failed(status, trailers);
      }
    }
  }
}
