package leadkey.testing;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.Writer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** A private {@code leadkey dev} for tests. */
public final class DevServer implements AutoCloseable {
  private static final long PATIENCE_SECONDS = 60;

  private final Process process;
  private final String address;

  private DevServer(Process process, String address) {
    this.process = process;
    this.address = address;
  }

  /**
   * Runs {@code leadkey dev} with these arguments on a free port, and returns once it serves. The program is
   * $LEADKEY_BIN, else leadkey on PATH. With no arguments it serves the example shop.
   */
  public static DevServer start(String... arguments) throws IOException {
    Process process = run(List.of("dev", "--listen=127.0.0.1:0"), List.of(arguments));
    var started = new CompletableFuture<Void>();
    started.orTimeout(PATIENCE_SECONDS, TimeUnit.SECONDS).whenComplete((done, late) -> {
      if (late != null) {
        process.toHandle().destroyForcibly();
      }
    });
    BufferedReader output = process.inputReader(UTF_8);
    var printed = new StringBuilder();
    String address = null;
    for (String line = output.readLine(); line != null; line = output.readLine()) {
      printed.append(line).append('\n');
      if (line.startsWith("grpc:")) {
        address = line.substring("grpc:".length()).strip();
      } else if (line.startsWith("Ready.")) {
        started.complete(null);
        discard(output);
        return new DevServer(process, address);
      }
    }
    throw new IOException("`leadkey dev` did not start:\n" + printed);
  }

  public String address() {
    return address;
  }

  /** A token that this server accepts, with every scope that the schema names. */
  public String token(String tenant, String subject) throws IOException {
    return token(tenant, subject, null, Map.of());
  }

  /** A token with just these scopes, or all where null. Claims are read as JSON, or else as text. */
  public String token(String tenant, String subject, List<String> scopes, Map<String, String> claims)
      throws IOException {
    var options = new ArrayList<>(List.of("--address=" + address, "--tenant=" + tenant, "--subject=" + subject));
    if (scopes != null) {
      (scopes.isEmpty() ? List.of("") : scopes).forEach(scope -> options.add("--scope=" + scope));
    }
    claims.forEach((name, value) -> options.add("--claim=" + name + "=" + value));
    Process signer = run(List.of("token"), options);
    String printed = new String(signer.getInputStream().readAllBytes(), UTF_8);
    if (signer.onExit().join().exitValue() != 0) {
      throw new IOException("`leadkey token` failed:\n" + printed);
    }
    return printed.strip();
  }

  /** Stops the server and waits for it. */
  @Override
  public void close() {
    // Process.destroy would close the log's pipe under it.
    process.toHandle().destroy();
    process.onExit().join();
  }

  private static Process run(List<String> command, List<String> options) throws IOException {
    String program = System.getenv().getOrDefault("LEADKEY_BIN", "");
    var words = new ArrayList<>(List.of(program.isEmpty() ? "leadkey" : program));
    words.addAll(command);
    words.addAll(options);
    return new ProcessBuilder(words).redirectErrorStream(true).start();
  }

  /** So that the server never blocks on its log. */
  private static void discard(BufferedReader output) {
    var reader = new Thread(() -> {
      try (output) {
        output.transferTo(Writer.nullWriter());
      } catch (IOException closed) {
        // The server has stopped.
      }
    }, "leadkey-dev-log");
    reader.setDaemon(true);
    reader.start();
  }
}
