package guardian.kafka;

import static guardian.kafka.Allowance.NO_LIMIT;

import java.util.ArrayList;
import java.util.Collection;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The budgets that one producer has received, and the limiters that apply them. It does no I/O, and takes the
 * time as an argument.
 */
final class BudgetTable {
    private static final double IDLE_SECONDS = 10; // After this long without a record, demand is not reported.
    private static final int MAX_TOPICS = 10_000; // Beyond this, a topic that has no budget is not counted.
    private static final int MAX_BUDGETS = 10_000;

    private final boolean enforcing;
    private final double jitter;
    private final Map<String, Usage> inUse = new ConcurrentHashMap<>();
    private final Map<String, Map<List<String>, Budget>> budgets = new HashMap<>(); // By topic, then source.
    private int budgetCount;
    private double lastReported;

    /** A topic that this producer writes to. */
    private static final class Usage {
        final Map<Priority, Limiter> limiters = new ConcurrentHashMap<>();
        double lastUsed;
        double lastReceived = Double.NaN; // Outlasts the budgets, so that their loss can be told.
    }

    /** {@code jitter} is a random fraction of a token. It keeps slow producers from moving in step. */
    BudgetTable(boolean enforcing, double jitter, double now) {
        this.enforcing = enforcing;
        this.jitter = jitter;
        lastReported = now;
    }

    /** Admits a record if that needs no lock, as it does for most. If not, ask its limiter. */
    boolean takePermit(String topic, Priority priority) {
        Usage usage = inUse.get(topic);
        Limiter limiter = usage == null ? null : usage.limiters.get(priority);
        return limiter != null && limiter.takePermit();
    }

    synchronized Limiter limiter(String topic, Priority priority, double now) {
        if (!inUse.containsKey(topic)) {
            if (inUse.size() >= MAX_TOPICS && !budgets.containsKey(topic)) {
                return new Limiter();
            }
            Usage usage = new Usage();
            usage.lastUsed = now;
            usage.lastReceived = lastReceived(topic);
            inUse.put(topic, usage);
        }
        return inUse.get(topic).limiters.computeIfAbsent(priority, absent -> {
            Limiter limiter = new Limiter(); // It has used none of an existing budget, so it starts full.
            resize(limiter, topic, priority, now, TokenBucket.MIN_DEPTH);
            return limiter;
        });
    }

    synchronized void receive(Budget budget) {
        Map<List<String>, Budget> sources = budgets.computeIfAbsent(budget.topic, topic -> new HashMap<>());
        budgetCount -= sources.remove(budget.source) == null ? 0 : 1;
        if (budget.ttl > 0 && budgetCount < MAX_BUDGETS) {
            sources.put(budget.source, budget);
            budgetCount++;
        }
        Usage usage = inUse.get(budget.topic);
        if (usage != null) {
            usage.lastReceived = lastReceived(budget.topic);
        }
        refresh(budget.topic, budget.receivedAt);
    }

    /** Ramps up or removes a topic's expired budgets, and applies those that are left. */
    synchronized void refresh(String topic, double now) {
        budgets.computeIfPresent(topic, (name, sources) -> {
            budgetCount -= sources.size();
            sources.values().removeIf(budget -> budget.rampedUp(now));
            budgetCount += sources.size();
            return sources.isEmpty() ? null : sources;
        });
        Usage usage = inUse.get(topic);
        if (usage != null) {
            usage.limiters.forEach((priority, limiter) -> resize(limiter, topic, priority, now, jitter));
        }
    }

    /** Call about once a second. Returns the demand for each topic that was written to lately. */
    synchronized List<Demand> tick(double now) {
        List.copyOf(budgets.keySet()).forEach(topic -> refresh(topic, now));
        double seconds = Math.max(now - lastReported, 0.001);
        lastReported = now;
        List<Demand> demand = new ArrayList<>();
        inUse.forEach((topic, usage) -> {
            Map<Priority, Counts> counts = new EnumMap<>(Priority.class);
            usage.limiters.forEach((priority, limiter) -> counts.compute(priority, (p, c) -> limiter.takeCounts()));
            if (!counts.isEmpty()) {
                usage.lastUsed = now;
            }
            if (now - usage.lastUsed <= IDLE_SECONDS) {
                demand.add(new Demand(topic, seconds, counts));
            } else if (!budgets.containsKey(topic)) {
                inUse.remove(topic);
            }
        });
        return demand;
    }

    /** Whether the topic has a budget that has not expired. Watchers read demand only for such topics. */
    synchronized boolean isProtected(String topic, double now) {
        return budgetsOf(topic).stream().anyMatch(budget -> !budget.expired(now));
    }

    /** Whether a topic in use had budgets, and all have expired. */
    synchronized boolean isLost(String topic, double now) {
        return !Double.isNaN(signalAge(topic, now)) && !isProtected(topic, now);
    }

    /** Seconds since a topic in use last had a budget. NaN if no watcher is known to protect it. */
    synchronized double signalAge(String topic, double now) {
        return inUse.containsKey(topic) ? now - inUse.get(topic).lastReceived : Double.NaN;
    }

    /** The lowest limit, enforced or observed, credit aside. */
    synchronized double limit(String topic, Priority priority, double now) {
        return budgetsOf(topic).stream().mapToDouble(budget -> budget.limit(priority, now)).min().orElse(NO_LIMIT);
    }

    /** Removes every budget, which admits all waiters. */
    synchronized void clear(double now) {
        budgets.clear();
        budgetCount = 0;
        inUse.keySet().forEach(topic -> refresh(topic, now));
    }

    private void resize(Limiter limiter, String topic, Priority priority, double now, double extraTokens) {
        Allowance enforced = Allowance.UNLIMITED;
        Allowance observed = Allowance.UNLIMITED;
        for (Budget budget : budgetsOf(topic)) {
            if (enforcing && budget.enforced) {
                enforced = enforced.within(budget.allowance(priority, now));
            } else {
                observed = observed.within(budget.allowance(priority, now));
            }
        }
        limiter.resize(enforced, observed, now, extraTokens);
    }

    private double lastReceived(String topic) {
        return budgetsOf(topic).stream().mapToDouble(budget -> budget.receivedAt).max().orElse(Double.NaN);
    }

    private Collection<Budget> budgetsOf(String topic) {
        return budgets.getOrDefault(topic, Map.of()).values();
    }
}
