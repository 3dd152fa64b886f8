import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.locks.LockSupport;

/** Handles records at a fixed rate, and journals their count and highest age for each second, as capacity.py does. */
final class Handler {
    private static final long BURST_NANOS = 200_000_000; // can be saved, so that a late wake-up loses no capacity

    private final Path startFile;
    private final PrintStream journal;
    private final long interval;
    private long due = System.nanoTime();
    private double start = Double.NaN;
    private int second;
    private int handled;
    private double maxAge;

    Handler(Path folder, double rate) throws IOException {
        startFile = folder.resolve("start");
        interval = (long) (1e9 / rate);
        Path file = folder.resolve("consumer-" + ProcessHandle.current().pid() + ".jsonl");
        journal = new PrintStream(new FileOutputStream(file.toFile()), true);
        Thread flusher = new Thread(() -> {
            while (true) {
                LockSupport.parkNanos(1_000_000_000);
                flush();
            }
        });
        flusher.setDaemon(true);
        flusher.start();
    }

    void handle(long timestamp) {
        due = Math.max(due, System.nanoTime() - BURST_NANOS) + interval;
        LockSupport.parkNanos(due - System.nanoTime());
        count((System.currentTimeMillis() - timestamp) / 1000.0);
    }

    /** Seconds since the load started. Negative before that. */
    synchronized double now() {
        if (Double.isNaN(start)) {
            if (!Files.exists(startFile)) {
                return -1;
            }
            try {
                start = Double.parseDouble(Files.readString(startFile));
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
        return System.currentTimeMillis() / 1000.0 - start;
    }

    synchronized void flush() {
        if (handled > 0) {
            journal.println("{\"second\": " + second + ", \"handled\": " + handled + ", \"age\": " + maxAge + "}");
        }
        handled = 0;
        maxAge = 0;
    }

    private synchronized void count(double age) {
        int current = (int) Math.max(now(), 0);
        if (current != second) {
            flush();
            second = current;
        }
        handled++;
        maxAge = Math.max(maxAge, age);
    }
}
