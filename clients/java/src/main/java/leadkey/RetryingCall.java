package leadkey;

import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.Context;
import io.grpc.Contexts;
import io.grpc.Deadline;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;

/** A unary call that holds its request, and shows its listener only the last attempt. */
final class RetryingCall<Q, R> extends ClientCall<Q, R> {
  private final Caller caller;
  private final MethodDescriptor<Q, R> method;
  private final Traits traits;
  private final CallOptions options;
  private final Deadline deadline;
  private final Context context = Context.current();
  private Listener<R> listener;
  private Metadata headers;
  private Q request;

  // Guarded by this, as are the calls made on an attempt.
  private Retries retries;
  private ClientCall<Q, R> attempt;
  private Status cancellation;
  private boolean isOver;

  RetryingCall(Caller caller, MethodDescriptor<Q, R> method, CallOptions given) {
    this.caller = caller;
    this.method = method;
    traits = Traits.of(method);
    Deadline own = given.getDeadline();
    Deadline inherited = context.getDeadline();
    if (own == null && inherited == null) {
      own = Deadline.after(caller.client.timeout.toNanos(), TimeUnit.NANOSECONDS);
      given = given.withDeadline(own);
    }
    deadline = own == null ? inherited : inherited == null ? own : own.minimum(inherited);
    options = given.withWaitForReady();
  }

  @Override
  public void start(Listener<R> listener, Metadata headers) {
    this.listener = listener;
    this.headers = headers;
  }

  /** The one response is always wanted. */
  @Override
  public void request(int messages) {}

  @Override
  public void sendMessage(Q message) {
    request = message;
  }

  @Override
  public void halfClose() {
    String key;
    try {
      key = caller.addHeaders(headers, options, traits.needsKey());
    } catch (LeadkeyException refusal) {
      failIfIdle(refusal);
      return;
    }
    synchronized (this) {
      retries = new Retries(traits.writes(), key, caller.client.attempts, deadline);
      send();
    }
  }

  @Override
  public void cancel(String message, Throwable cause) {
    cancel(Status.CANCELLED.withDescription(message).withCause(cause));
  }

  private void cancel(Status status) {
    synchronized (this) {
      cancellation = status;
      if (attempt != null) {
        attempt.cancel(Objects.requireNonNullElse(status.getDescription(), "cancelled"), status.getCause());
        return;
      }
    }
    failIfIdle(LeadkeyException.of(status, new Metadata()));
  }

  private synchronized void send() {
    if (isOver || cancellation != null) {
      return;
    }
    ClientCall<Q, R> next = caller.client.channel().newCall(method, options);
    attempt = next;
    // gRPC writes to the headers that it is given.
    var copy = new Metadata();
    copy.merge(headers);
    next.start(new Attempt(), copy);
    next.request(2);
    next.sendMessage(request);
    next.halfClose();
  }

  private void sendAfter(long nanos) {
    Context.CancellationListener onCancel = cancelled -> cancel(Contexts.statusFromCancelled(cancelled));
    context.addListener(onCancel, Runnable::run);
    CompletableFuture.delayedExecutor(nanos, TimeUnit.NANOSECONDS).execute(context.wrap(() -> {
      context.removeListener(onCancel);
      try {
        send();
      } catch (RuntimeException thrown) {
        // From an interceptor. No caller is on this thread to catch it.
        synchronized (this) {
          attempt = null;
        }
        failIfIdle(LeadkeyException.of(Status.fromThrowable(thrown), new Metadata()));
      }
    }));
  }

  /** Ends a call that has no attempt in flight, unless it has ended. */
  private void failIfIdle(LeadkeyException last) {
    LeadkeyException error;
    synchronized (this) {
      if (isOver || listener == null) {
        return;
      }
      isOver = true;
      error = retries == null ? last : retries.end(last);
    }
    // A blocking stub wakes only for its own executor.
    Executor executor = Objects.requireNonNullElse(options.getExecutor(), Runnable::run);
    executor.execute(context.wrap(() -> listener.onClose(error.toStatus(), new Metadata())));
  }

  private final class Attempt extends Listener<R> {
    private Metadata responseHeaders;
    private R response;

    @Override
    public void onHeaders(Metadata received) {
      responseHeaders = received;
    }

    @Override
    public void onMessage(R message) {
      response = message;
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
      if (status.isOk()) {
        succeed(trailers);
        return;
      }
      caller.keepSession(trailers);
      LeadkeyException last = LeadkeyException.of(status, trailers);
      LeadkeyException error;
      synchronized (RetryingCall.this) {
        if (isOver) {
          return;
        }
        attempt = null;
        var pause = retries.pauseAfter(last);
        if (pause.isPresent() && cancellation == null && !caller.client.channel().isShutdown()) {
          sendAfter(pause.getAsLong());
          return;
        }
        isOver = true;
        error = retries.end(last);
      }
      listener.onClose(error.toStatus(), error == last ? trailers : new Metadata());
    }

    private void succeed(Metadata trailers) {
      Status status = Status.OK;
      try {
        if (responseHeaders != null) {
          caller.keepSession(responseHeaders);
          listener.onHeaders(responseHeaders);
        }
        if (response != null) {
          listener.onMessage(response);
        }
      } catch (RuntimeException thrown) {
        status = Status.CANCELLED.withDescription("the listener threw").withCause(thrown);
      }
      listener.onClose(status, trailers);
    }
  }
}
