package leadkey;

import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.rpc.ErrorInfo;
import com.google.rpc.RetryInfo;
import io.grpc.Metadata;
import io.grpc.Status;
import java.time.Duration;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/**
 * Why a call failed: the cause of what a stub throws. A write in doubt always has the reason
 * {@link Reason#OUTCOME_UNKNOWN}.
 */
public final class LeadkeyException extends Exception {
  private static final long serialVersionUID = 1;
  private static final Metadata.Key<byte[]> DETAILS =
      Metadata.Key.of("grpc-status-details-bin", Metadata.BINARY_BYTE_MARSHALLER);

  private final Status.Code code;
  private final ErrorInfo info;
  private final Duration retryAfter;
  String idempotencyKey;

  private LeadkeyException(Status.Code code, String message, ErrorInfo info, Duration retryAfter, Throwable cause) {
    // The exception that the stub throws has the caller's stack.
    super((info.getReason().isEmpty() ? code : info.getReason()) + ": " + message, cause, true, false);
    this.code = code;
    this.info = info;
    this.retryAfter = retryAfter;
    idempotencyKey = info.getMetadataMap().get("idempotency_key");
  }

  /** Reads what a stub threw, or a future failed with. */
  public static LeadkeyException from(Throwable thrown) {
    for (Throwable cause = thrown; cause != null; cause = cause.getCause()) {
      if (cause instanceof LeadkeyException found) {
        return found;
      }
    }
    return of(Status.fromThrowable(thrown), Objects.requireNonNullElseGet(Status.trailersFromThrowable(thrown), Metadata::new));
  }

  /** The error in one outcome of a batch, or nothing where that write succeeded. */
  public static Optional<LeadkeyException> fromStatus(com.google.rpc.Status outcome) {
    var trailers = new Metadata();
    trailers.put(DETAILS, outcome.toByteArray());
    Status status = Status.fromCodeValue(outcome.getCode()).withDescription(outcome.getMessage());
    return status.isOk() ? Optional.empty() : Optional.of(of(status, trailers));
  }

  static LeadkeyException of(Status status, Metadata trailers) {
    ErrorInfo info = ErrorInfo.getDefaultInstance();
    Duration delay = null;
    try {
      byte[] details = Objects.requireNonNullElse(trailers.get(DETAILS), new byte[0]);
      for (Any detail : com.google.rpc.Status.parseFrom(details).getDetailsList()) {
        if (detail.is(ErrorInfo.class)) {
          info = detail.unpack(ErrorInfo.class);
        } else if (detail.is(RetryInfo.class) && detail.unpack(RetryInfo.class).hasRetryDelay()) {
          var wanted = detail.unpack(RetryInfo.class).getRetryDelay();
          delay = Duration.ofSeconds(wanted.getSeconds(), wanted.getNanos());
        }
      }
    } catch (InvalidProtocolBufferException damaged) {
      info = ErrorInfo.getDefaultInstance();
    }
    String message = Objects.requireNonNullElse(status.getDescription(), "");
    return info.getDomain().equals("leadkey")
        ? new LeadkeyException(status.getCode(), message, info, delay, null)
        : new LeadkeyException(status.getCode(), message, ErrorInfo.getDefaultInstance(), null, status.getCause());
  }

  static LeadkeyException badHeader(String name, String problem) {
    var info = ErrorInfo.newBuilder().setReason(Reason.BAD_REQUEST).putMetadata("field", name).build();
    return new LeadkeyException(Status.Code.INVALID_ARGUMENT, "`" + name + "` " + problem, info, null, null);
  }

  static LeadkeyException outcomeUnknown(Status.Code code, LeadkeyException last) {
    String message = "the write may or may not have been applied; it ended with " + last.getMessage();
    return new LeadkeyException(code, message, ErrorInfo.newBuilder().setReason(Reason.OUTCOME_UNKNOWN).build(), null, last);
  }

  Status toStatus() {
    return code.toStatus().withDescription(getMessage()).withCause(this);
  }

  public Status.Code code() {
    return code;
  }

  /** One of {@link Reason}'s or a pattern's own; empty where Leadkey gave no answer. */
  public String reason() {
    return info.getReason();
  }

  public Map<String, String> metadata() {
    return info.getMetadataMap();
  }

  /** The request field at fault. */
  public Optional<String> field() {
    return Optional.ofNullable(metadata().get("field"));
  }

  /** The budget that ran out. */
  public Optional<String> budget() {
    return Optional.ofNullable(metadata().get("budget"));
  }

  /** How long Leadkey asked the caller to wait. */
  public Optional<Duration> retryAfter() {
    return Optional.ofNullable(retryAfter);
  }

  /** The call's key. Sending the same request with it again applies the write at most once. */
  public Optional<String> idempotencyKey() {
    return Optional.ofNullable(idempotencyKey);
  }
}
