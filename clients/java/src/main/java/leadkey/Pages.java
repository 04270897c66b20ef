package leadkey;

import com.google.protobuf.Descriptors.FieldDescriptor;
import com.google.protobuf.Message;
import java.util.Iterator;
import java.util.NoSuchElementException;
import java.util.function.Function;

/** Walks a list method. */
public final class Pages {
  private Pages() {}

  /**
   * Each page of a list, fetched when it is reached. A page that reached its cost cap can hold no items and still have
   * a successor.
   */
  public static <Q extends Message, R extends Message> Iterable<R> of(Function<Q, R> list, Q request) {
    FieldDescriptor pageToken = field(request, "page_token");
    return () -> new Iterator<>() {
      private Q wanted = request;

      @Override
      public boolean hasNext() {
        return wanted != null;
      }

      @Override
      @SuppressWarnings("unchecked") // A message's builder builds that same type.
      public R next() {
        if (wanted == null) {
          throw new NoSuchElementException();
        }
        R page = list.apply(wanted);
        Object next = page.getField(field(page, "next_page_token"));
        wanted = next.equals("") ? null : (Q) request.toBuilder().setField(pageToken, next).build();
        return page;
      }
    };
  }

  private static FieldDescriptor field(Message message, String name) {
    FieldDescriptor field = message.getDescriptorForType().findFieldByName(name);
    if (field == null) {
      throw new IllegalArgumentException(message.getDescriptorForType().getFullName() + " has no " + name);
    }
    return field;
  }
}
