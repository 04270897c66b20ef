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
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;

/** A call that holds its request, so that it can be sent again. Its listener is closed once. */
abstract class RepeatedCall<Q, R> extends ClientCall<Q, R> {
  final Caller caller;
  final MethodDescriptor<Q, R> method;
  private final Context context = Context.current();
  CallOptions options;
  Listener<R> listener;
  Metadata headers;

  // Guarded by this, as are the calls made on an attempt.
  Q request;
  ClientCall<Q, R> attempt;
  private Status cancellation;
  private boolean isOver;

  RepeatedCall(Caller caller, MethodDescriptor<Q, R> method, CallOptions options) {
    this.caller = caller;
    this.method = method;
    this.options = options;
  }

  /** Makes the next attempt, with {@link #send}. */
  abstract void sendAgain();

  /** The nanoseconds to wait before the next attempt, or nothing where there is to be none. */
  abstract OptionalLong pauseAfter(LeadkeyException last);

  /** What the call ends with. */
  abstract LeadkeyException end(LeadkeyException last);

  /** The earlier of the call's own and its context's, or null. */
  final Deadline deadline() {
    Deadline own = options.getDeadline();
    Deadline inherited = context.getDeadline();
    return own == null ? inherited : inherited == null ? own : own.minimum(inherited);
  }

  @Override
  public final void start(Listener<R> listener, Metadata headers) {
    this.listener = listener;
    this.headers = headers;
  }

  @Override
  public final synchronized void sendMessage(Q message) {
    request = message;
  }

  @Override
  public final void cancel(String message, Throwable cause) {
    cancel(Status.CANCELLED.withDescription(message).withCause(cause));
  }

  final void cancel(Status status) {
    synchronized (this) {
      cancellation = status;
      if (attempt != null) {
        attempt.cancel(Objects.requireNonNullElse(status.getDescription(), "cancelled"), status.getCause());
        return;
      }
    }
    failIfIdle(LeadkeyException.of(status, new Metadata()));
  }

  /** gRPC writes to the headers that it is given. */
  final Metadata copyOfHeaders() {
    var copy = new Metadata();
    copy.merge(headers);
    return copy;
  }

  final synchronized void send(Listener<R> hearer, Metadata sent, int responses) {
    if (isOver || cancellation != null) {
      return;
    }
    ClientCall<Q, R> next = caller.client.channel().newCall(method, options);
    attempt = next;
    next.start(hearer, sent);
    next.request(responses);
    next.sendMessage(request);
    next.halfClose();
  }

  /** For an attempt that has failed: sends another, or ends the call. */
  final void failed(Status status, Metadata trailers) {
    LeadkeyException last;
    LeadkeyException error;
    synchronized (this) {
      if (isOver) {
        return;
      }
      attempt = null;
      // gRPC says CANCELLED, whatever the attempt was cancelled for.
      boolean wasCancelled = cancellation != null && status.getCode() == Status.Code.CANCELLED;
      last = LeadkeyException.of(wasCancelled ? cancellation : status, trailers);
      var pause = pauseAfter(last);
      if (pause.isPresent() && cancellation == null && !caller.client.channel().isShutdown()) {
        sendAfter(pause.getAsLong());
        return;
      }
      isOver = true;
      error = end(last);
    }
    listener.onClose(error.toStatus(), error == last ? trailers : new Metadata());
  }

  private void sendAfter(long nanos) {
    Context.CancellationListener onCancel = cancelled -> cancel(Contexts.statusFromCancelled(cancelled));
    context.addListener(onCancel, Runnable::run);
    CompletableFuture.delayedExecutor(nanos, TimeUnit.NANOSECONDS).execute(context.wrap(() -> {
      context.removeListener(onCancel);
      try {
        sendAgain();
      } catch (RuntimeException thrown) {
        // From an interceptor or the token's supplier. No caller is on this thread to catch it.
        synchronized (this) {
          attempt = null;
        }
        failIfIdle(LeadkeyException.of(Status.fromThrowable(thrown), new Metadata()));
      }
    }));
  }

  /** Ends a call that has no attempt in flight, unless it has ended. */
  final void failIfIdle(LeadkeyException last) {
    LeadkeyException error;
    synchronized (this) {
      if (isOver || listener == null) {
        return;
      }
      isOver = true;
      error = end(last);
    }
    // A blocking stub wakes only for its own executor.
    Executor executor = Objects.requireNonNullElse(options.getExecutor(), Runnable::run);
    executor.execute(context.wrap(() -> listener.onClose(error.toStatus(), new Metadata())));
  }
}
