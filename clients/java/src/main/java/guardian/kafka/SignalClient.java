package guardian.kafka;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.errors.TimeoutException;

/**
 * A throttle's background thread: it reads budgets and reports demand. No failure here stops producing: the
 * budgets expire, and a log line gives the reason.
 */
final class SignalClient {
    private static final double TICK_SECONDS = 1;
    private static final double RETRY_SECONDS = 3;
    private static final double SILENCE_SECONDS = 5; // Watchers repeat their budgets every second.
    private static final int TIMEOUTS_TO_WARN = 5; // A JVM that is starting is slow to connect.
    private static final Duration POLL_TIMEOUT = Duration.ofMillis(100);
    private static final long STOP_MILLISECONDS = 5000;

    private final Settings settings;
    private final BudgetTable budgets;
    private final Metrics metrics;
    private final Problems problems = new Problems();
    private final SignalChannel channel;
    private final Thread thread = new Thread(this::run, "guardian-throttle");
    private final CountDownLatch firstAnswer = new CountDownLatch(1); // A budget, or a reason to expect none.
    private volatile boolean stopping;
    private boolean listening;
    private boolean heard; // Whether the present consumer has read anything.
    private double nextCheck;
    private int timeouts;
    private Set<String> lost = Set.of();

    SignalClient(Settings settings, String name, BudgetTable budgets, Metrics metrics) {
        this.settings = settings;
        this.budgets = budgets;
        this.metrics = metrics;
        channel = new SignalChannel(settings, name, problems);
    }

    /** Waits a little for the first budgets: a JVM can write a million records before they arrive. */
    void start() {
        thread.setDaemon(true);
        thread.start();
        try {
            firstAnswer.await(settings.enforcing ? (long) (settings.startWait * 1000) : 0, MILLISECONDS);
        } catch (InterruptedException interrupt) {
            Thread.currentThread().interrupt();
        }
    }

    void stop() {
        stopping = true;
        channel.wakeUp();
        boolean interrupted = Thread.interrupted(); // Frameworks often close a producer on an interrupted thread.
        try {
            thread.join(STOP_MILLISECONDS);
        } catch (InterruptedException interrupt) {
            interrupted = true;
        }
        thread.interrupt(); // If it is still there, it is stuck in a login.
        if (interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    private void run() {
        double lastTick = Clock.now();
        while (!stopping) {
            attempt(this::readBudgets, settings.budgetsTopic, "Read");
            if (!stopping && Clock.now() - lastTick >= TICK_SECONDS) {
                lastTick = Clock.now();
                attempt(this::tick, settings.demandTopic, "Write");
            }
        }
        attempt(channel::disconnect, settings.budgetsTopic, "Read");
        budgets.clear(Clock.now());
        metrics.close();
    }

    private void attempt(Runnable step, String topic, String right) {
        try {
            step.run();
        } catch (RuntimeException | LinkageError error) { // The user's login plug-in runs here too.
            Thread.interrupted(); // Or the clients could not be closed.
            if (!stopping) {
                problems.warn(error, topic, right);
            }
            firstAnswer.countDown();
        }
    }

    private void readBudgets() {
        if (Clock.now() >= nextCheck) {
            checkTopic();
        }
        if (!listening) {
            Clock.sleep(POLL_TIMEOUT.toMillis() / 1000.0);
            return;
        }
        listening = false; // If the read throws, rest until the next check.
        List<byte[]> records = channel.read(POLL_TIMEOUT);
        listening = true;
        for (byte[] record : records) {
            try {
                budgets.receive(new Budget(record, Clock.now()));
            } catch (IllegalArgumentException error) {
                problems.warn("ignoring a record in " + settings.budgetsTopic + ": " + error.getMessage());
            }
        }
        if (!records.isEmpty()) {
            heard = true;
            nextCheck = Clock.now() + SILENCE_SECONDS;
            firstAnswer.countDown();
        }
    }

    private void checkTopic() {
        listening = false;
        nextCheck = Clock.now() + RETRY_SECONDS;
        if (heard) { // The topics may have been made again, which leaves offsets and leader epochs wrong.
            heard = false;
            channel.disconnect();
        }
        try {
            listening = channel.listen();
            timeouts = 0;
        } catch (TimeoutException timeout) {
            nextCheck = 0;
            if (++timeouts < TIMEOUTS_TO_WARN) {
                return;
            }
            throw timeout;
        }
        if (!listening) {
            problems.warn("topic " + settings.budgetsTopic
                    + " does not exist; `guardian watch` creates it once it has a `protect` rule");
            firstAnswer.countDown();
        }
    }

    private void tick() {
        double now = Clock.now();
        List<Demand> reports = new ArrayList<>();
        Set<String> wasLost = lost;
        lost = new HashSet<>();
        for (Demand demand : budgets.tick(now)) {
            String topic = demand.topic;
            metrics.record(demand);
            if (budgets.isProtected(topic, now)) {
                reports.add(demand);
                if (wasLost.contains(topic)) {
                    problems.forget();
                    Problems.LOG.info("Budgets for {} are arriving again.", topic);
                }
            } else if (budgets.isLost(topic, now) && lost.add(topic) && !wasLost.contains(topic)) {
                Problems.LOG.warn(
                        "No budget for {} has arrived in {} s, so it returns to full speed. Is the watcher running?",
                        topic, Math.round(budgets.signalAge(topic, now)));
            }
        }
        channel.write(reports);
    }
}
