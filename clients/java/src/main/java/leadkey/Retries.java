package leadkey;

import io.grpc.Deadline;
import io.grpc.Status.Code;
import java.time.Duration;
import java.util.OptionalLong;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;

/** Whether to try one logical call again, and what it ends with. */
final class Retries {
  private static final Set<String> NOT_APPLIED =
      Set.of(
          Reason.CONFLICT,
          Reason.OVER_BUDGET,
          Reason.THROTTLED,
          Reason.BACKEND_UNAVAILABLE,
          Reason.SCHEMA_PENDING,
          Reason.OVERLOADED);
  private static final Set<Code> BROKEN_TRANSPORT = Set.of(Code.UNAVAILABLE, Code.INTERNAL, Code.UNKNOWN);
  private static final Set<Code> GAVE_UP = Set.of(Code.DEADLINE_EXCEEDED, Code.CANCELLED);
  private static final long FIRST_PAUSE_MILLIS = 50;
  private static final long LONGEST_PAUSE_MILLIS = 1000;

  private final boolean writes;
  private final String key;
  private final int attempts;
  private final Deadline deadline;
  private int sent;
  private boolean maybeApplied;

  Retries(boolean writes, String key, int attempts, Deadline deadline) {
    this.writes = writes;
    this.key = key;
    this.attempts = attempts;
    this.deadline = deadline;
  }

  /** The nanoseconds to wait before the next attempt, or nothing where there is to be none. */
  OptionalLong pauseAfter(LeadkeyException error) {
    boolean unanswered = error.reason().isEmpty() && error.code() != Code.UNIMPLEMENTED;
    maybeApplied |= writes && (unanswered || isUnknown(error));
    Duration pause = pause(error);
    if (++sent >= attempts || pause == null) {
      return OptionalLong.empty();
    }
    long nanos = withJitter(pause);
    return nanos < deadline.timeRemaining(TimeUnit.NANOSECONDS) ? OptionalLong.of(nanos) : OptionalLong.empty();
  }

  private Duration pause(LeadkeyException error) {
    if (isUnknown(error) || isBrokenTransport(error)) {
      return key != null || !writes ? error.retryAfter().orElse(backoff(sent)) : null;
    }
    return NOT_APPLIED.contains(error.reason()) ? error.retryAfter().orElse(null) : null;
  }

  LeadkeyException end(LeadkeyException last) {
    // A later refusal says nothing about an earlier attempt.
    LeadkeyException error = maybeApplied && !isUnknown(last)
        ? LeadkeyException.outcomeUnknown(GAVE_UP.contains(last.code()) ? last.code() : Code.UNKNOWN, last)
        : last;
    error.idempotencyKey = key;
    return error;
  }

  static boolean isBrokenTransport(LeadkeyException error) {
    return error.reason().isEmpty() && BROKEN_TRANSPORT.contains(error.code());
  }

  static Duration backoff(int earlierPauses) {
    return Duration.ofMillis(Math.min(FIRST_PAUSE_MILLIS << Math.min(earlierPauses, 5), LONGEST_PAUSE_MILLIS));
  }

  /** In nanoseconds. */
  static long withJitter(Duration pause) {
    return (long) (TimeUnit.NANOSECONDS.convert(pause) * ThreadLocalRandom.current().nextDouble(1, 1.25));
  }

  private static boolean isUnknown(LeadkeyException error) {
    return error.reason().equals(Reason.OUTCOME_UNKNOWN);
  }
}
