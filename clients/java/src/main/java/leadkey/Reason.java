package leadkey;

/** The reasons that Leadkey itself gives. They are text because a pattern adds its own, such as OUT_OF_STOCK. */
public final class Reason {
  public static final String BAD_TOKEN = "BAD_TOKEN";
  public static final String NOT_ALLOWED = "NOT_ALLOWED";
  public static final String BAD_REQUEST = "BAD_REQUEST";
  public static final String BAD_PAGE_TOKEN = "BAD_PAGE_TOKEN";
  public static final String BAD_RESUME_TOKEN = "BAD_RESUME_TOKEN";
  public static final String CHANGES_GONE = "CHANGES_GONE";
  public static final String RESUME = "RESUME";
  public static final String IDEMPOTENCY_KEY_REUSED = "IDEMPOTENCY_KEY_REUSED";
  public static final String NOT_FOUND = "NOT_FOUND";
  public static final String ALREADY_EXISTS = "ALREADY_EXISTS";
  public static final String NOT_UNIQUE = "NOT_UNIQUE";
  public static final String CONDITION_FAILED = "CONDITION_FAILED";
  public static final String STALE_ETAG = "STALE_ETAG";
  public static final String CONFLICT = "CONFLICT";
  public static final String OVER_BUDGET = "OVER_BUDGET";
  public static final String THROTTLED = "THROTTLED";
  public static final String BACKEND_UNAVAILABLE = "BACKEND_UNAVAILABLE";
  public static final String SCHEMA_PENDING = "SCHEMA_PENDING";
  public static final String OVERLOADED = "OVERLOADED";
  public static final String OUTCOME_UNKNOWN = "OUTCOME_UNKNOWN";
  public static final String BAD_STORED_ITEM = "BAD_STORED_ITEM";

  private Reason() {}
}
