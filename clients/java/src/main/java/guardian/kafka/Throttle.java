package guardian.kafka;

import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.DoubleSupplier;
import org.apache.kafka.common.errors.InterruptException;

/** Admits, delays or refuses records, by the budgets that watchers publish. It is thread-safe. */
final class Throttle {
    private static final double RECHECK_SECONDS = 0.1; // How often a waiter looks whether the budget has changed.

    private final BudgetTable budgets;
    private final SignalClient signals;
    private volatile boolean active;

    Throttle(Settings settings) {
        String name = uniqueName();
        budgets = new BudgetTable(settings.enforcing, ThreadLocalRandom.current().nextDouble(), Clock.now());
        signals = new SignalClient(settings, name, budgets, new Metrics(settings.text("client.id", name), budgets));
        active = !settings.off;
        if (active) {
            signals.start();
        }
    }

    /** Waits for the record's turn, or throws as soon as that is known to take over {@code maxWait} seconds. */
    void admitOrRefuse(String topic, Priority priority, double maxWait) {
        Limiter limiter = limiterToWaitFor(topic, priority);
        if (limiter == null) {
            return;
        }
        double allowed = onNetworkThread() ? 0 : maxWait;
        double now = Clock.now();
        double deadline = now + allowed;
        Limiter.Waiter waiter;
        double remaining;
        synchronized (limiter) { // With nobody behind it, a record that is refused at once moves no other up.
            waiter = limiter.queue(now);
            remaining = waiter.poll(now);
            if (remaining > allowed) {
                throw refusal(topic, priority, waiter);
            }
        }
        while (remaining > 0 && active) {
            if (Thread.currentThread().isInterrupted()) {
                waiter.refuse(now);
                throw new InterruptException("Interrupted while waiting for the budget of " + topic);
            }
            now = sleep(topic, remaining);
            remaining = waiter.poll(now);
            if (remaining > 0 && now + remaining > deadline) {
                throw refusal(topic, priority, waiter);
            }
        }
    }

    /**
     * Waits for the record's turn, but admits it in any case. {@code maxWait} is asked only if there is a wait.
     * Returns the seconds that it waited.
     */
    double delay(String topic, Priority priority, DoubleSupplier maxWait) {
        Limiter limiter = limiterToWaitFor(topic, priority);
        if (limiter == null) {
            return 0;
        }
        double allowed = onNetworkThread() ? 0 : maxWait.getAsDouble();
        double start = Clock.now();
        double now = start;
        Limiter.Waiter waiter = limiter.queue(now);
        for (double remaining = waiter.poll(now); remaining > 0; remaining = waiter.poll(now)) {
            if (now >= start + allowed || !active || Thread.currentThread().isInterrupted()) {
                waiter.overrun(now);
                break;
            }
            now = sleep(topic, Math.min(remaining, start + allowed - now));
        }
        return now - start;
    }

    /** Ends the background thread. From then on everything is admitted. */
    void close() {
        active = false;
        signals.stop();
    }

    /** Null if the record is admitted at once. */
    private Limiter limiterToWaitFor(String topic, Priority priority) {
        if (!active || budgets.takePermit(topic, priority)) {
            return null;
        }
        double now = Clock.now();
        Limiter limiter = budgets.limiter(topic, priority, now);
        if (limiter.tryAdmit(now)) {
            return null;
        }
        budgets.refresh(topic, now); // Budgets must expire even while the background thread is stuck in a login.
        return limiter;
    }

    /** Returns the time on waking. */
    private double sleep(String topic, double seconds) {
        Clock.sleep(Math.min(seconds, RECHECK_SECONDS));
        double now = Clock.now();
        budgets.refresh(topic, now);
        return now;
    }

    private static ThrottledException refusal(String topic, Priority priority, Limiter.Waiter waiter) {
        Duration retryAfter = Duration.ofMillis((long) Math.ceil(waiter.refuse(Clock.now()) * 1000));
        return new ThrottledException(topic, priority, retryAfter);
    }

    /** Callbacks run there and may send. A wait would hold up the delivery of every other record. */
    private static boolean onNetworkThread() {
        return Thread.currentThread().getName().startsWith("kafka-producer-network-thread");
    }

    /** The host's name comes from the environment, since asking Java for it can wait on DNS. */
    private static String uniqueName() {
        String host = Objects.requireNonNullElse(System.getenv("HOSTNAME"), "jvm").replaceAll("[^\\w.-]", "");
        String random = Integer.toHexString(ThreadLocalRandom.current().nextInt());
        return host.substring(0, Math.min(host.length(), 200)) + "-" + ProcessHandle.current().pid() + "-" + random;
    }
}
