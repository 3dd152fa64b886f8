package guardian.kafka;

import static guardian.kafka.Allowance.NO_LIMIT;

import java.util.Arrays;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;

/** The limits that one watcher sets on one topic, as received. docs/signals.md specifies the record. */
final class Budget {
    private static final int MAX_BYTES = 16_384;
    private static final double MAX_AMOUNT = 1e12;
    private static final double RAMP_UP_SECONDS = 5; // An expired budget doubles each second for this long.

    final String topic;
    final List<String> source; // The watcher, and the group or null.
    final boolean enforced;
    final double ttl; // 0 withdraws the budget.
    final double receivedAt;
    private final Map<Priority, Double> limits = new EnumMap<>(Priority.class);
    private final Map<Priority, Allowance> credit = new EnumMap<>(Priority.class);

    /** Throws IllegalArgumentException for a record that must be skipped. Its message quotes none of it. */
    Budget(byte[] record, double now) {
        require(record != null && record.length <= MAX_BYTES, "it is empty or over " + MAX_BYTES + " bytes");
        Map<?, ?> fields = object(Json.parse(record), "its value");
        require(Double.valueOf(1).equals(fields.get("version")), "this release reads only version 1");
        topic = name(fields, "topic");
        String group = fields.get("group") == null ? null : name(fields, "group");
        source = Arrays.asList(name(fields, "watcher"), group);
        Object mode = get(fields, "mode", "enforce");
        enforced = "enforce".equals(mode);
        require(enforced || "observe".equals(mode), "mode is neither enforce nor observe");
        ttl = amount(get(fields, "ttl", 15.0), "ttl");
        require(ttl <= 60, "ttl is over 60");
        receivedAt = now;
        for (Priority priority : Priority.values()) {
            Object limit = object(get(fields, "limits", Map.of()), "limits").get(priority.toString());
            limits.put(priority, limit == null ? NO_LIMIT : amount(limit, "a limit"));
            Object allowance = object(get(fields, "credit", Map.of()), "credit").get(priority.toString());
            credit.put(priority, allowance == null ? Allowance.UNLIMITED : allowance(allowance));
        }
        // These are only for display, but every client must skip the same records.
        amount(fields.get("rate") == null ? 0.0 : fields.get("rate"), "rate");
        amount(get(fields, "uncontrolled", 0.0), "uncontrolled");
        require(get(fields, "reason", "") instanceof String, "reason is not text");
    }

    boolean expired(double now) {
        return secondsPastTtl(now) > 0;
    }

    boolean rampedUp(double now) {
        return secondsPastTtl(now) >= RAMP_UP_SECONDS;
    }

    double limit(Priority priority, double now) {
        if (!expired(now)) {
            return limits.get(priority);
        }
        return rampedUp(now) ? NO_LIMIT : Math.max(limits.get(priority), 1) * Math.pow(2, secondsPastTtl(now));
    }

    /** What the limit and the credit allow together. */
    Allowance allowance(Priority priority, double now) {
        double limit = limit(priority, now);
        return new Allowance(limit, limit).within(expired(now) ? Allowance.UNLIMITED : credit.get(priority));
    }

    private double secondsPastTtl(double now) {
        return now - receivedAt - ttl;
    }

    private static Allowance allowance(Object value) {
        Map<?, ?> fields = object(value, "a priority's credit");
        return new Allowance(
                amount(fields.get("rate"), "the credit's rate"), amount(fields.get("depth"), "the credit's depth"));
    }

    private static Object get(Map<?, ?> fields, String field, Object ifAbsent) {
        return fields.containsKey(field) ? fields.get(field) : ifAbsent;
    }

    private static Map<?, ?> object(Object value, String what) {
        require(value instanceof Map, what + " is not an object");
        return (Map<?, ?>) value;
    }

    private static String name(Map<?, ?> fields, String field) {
        String name = fields.get(field) instanceof String ? (String) fields.get(field) : "";
        require(!name.isEmpty() && name.codePoints().count() <= 255, field + " is not 1 to 255 characters");
        return name;
    }

    private static double amount(Object value, String what) {
        double amount = value instanceof Double ? (Double) value : -1;
        require(amount >= 0 && amount <= MAX_AMOUNT, what + " is not a number from 0 to 10^12");
        return amount;
    }

    private static void require(boolean condition, String problem) {
        if (!condition) {
            throw new IllegalArgumentException(problem);
        }
    }
}
