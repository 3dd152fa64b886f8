package guardian.kafka;

import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.regex.Pattern;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.config.ConfigException;

/** What the throttle takes from a producer's configuration. A wrong value throws ConfigException. */
final class Settings {
    private static final String PRIORITY = "guardian.priority";
    private static final Set<String> OWN = Set.of(
            "guardian.throttle", "guardian.signal.prefix", "guardian.max.wait.ms", "guardian.start.wait.ms", PRIORITY);
    private static final Pattern CONNECTION = Pattern.compile("client\\.dns\\.lookup|connections\\.max\\.idle\\.ms"
            + "|(bootstrap|security|ssl|sasl|socket|metadata\\.recovery)\\..+|config\\.providers");

    final boolean off;
    final boolean enforcing;
    final String budgetsTopic;
    final String demandTopic;
    final double maxWait;
    final double startWait;
    private final Map<String, Object> config = new HashMap<>();
    private final Map<String, Priority> topicPriorities = new HashMap<>();
    private final Priority priority;

    Settings(Map<?, ?> producerConfig, double defaultMaxWait) {
        producerConfig.forEach((name, value) -> config.put(String.valueOf(name), value));
        for (String name : config.keySet()) {
            if (name.startsWith(PRIORITY + ".")) {
                topicPriorities.put(name.substring(PRIORITY.length() + 1), parsePriority(name));
            } else if (name.startsWith("guardian.") && !OWN.contains(name)) {
                throw new ConfigException(name + " is not a setting of Guardian's throttle");
            }
        }
        priority = parsePriority(PRIORITY);
        String mode = parseMode("guardian.throttle", text("guardian.throttle", "enforce"));
        mode = parseMode("GUARDIAN_THROTTLE", variable("GUARDIAN_THROTTLE", mode));
        off = mode.equals("off");
        enforcing = mode.equals("enforce");
        String prefix = text("guardian.signal.prefix", variable("GUARDIAN_SIGNAL_PREFIX", "guardian"));
        if (!prefix.matches("[A-Za-z0-9._-]{1,200}")) {
            throw new ConfigException(
                    "guardian.signal.prefix", prefix, "use up to 200 letters, digits, dots, dashes and underscores");
        }
        budgetsTopic = prefix + ".signal.budgets";
        demandTopic = prefix + ".signal.demand";
        maxWait = seconds("guardian.max.wait.ms", Math.min(defaultMaxWait, seconds("max.block.ms", 60)));
        startWait = seconds("guardian.start.wait.ms", 3);
    }

    Priority priority(String topic) {
        return topicPriorities.getOrDefault(topic, priority);
    }

    /**
     * The address and login, for the throttle's own clients. Names that Kafka does not define go with them, since
     * a login's or a TLS engine's plug-in may read any.
     */
    Map<String, Object> connection() {
        Set<String> producers = ProducerConfig.configNames();
        Set<String> consumers = ConsumerConfig.configNames();
        Map<String, Object> inherited = new HashMap<>(config);
        inherited.keySet().removeIf(name -> !CONNECTION.matcher(name).matches()
                && (producers.contains(name) || consumers.contains(name) || name.matches("(guardian|internal)\\..*")));
        return inherited;
    }

    String text(String name, String ifAbsent) {
        return orElse(config.get(name), ifAbsent);
    }

    /** A setting in milliseconds, as seconds. */
    double seconds(String name, double ifAbsent) {
        if (text(name, null) == null) {
            return ifAbsent;
        }
        long milliseconds = (Long) ConfigDef.parseType(name, text(name, null), ConfigDef.Type.LONG);
        ConfigDef.Range.atLeast(0).ensureValid(name, milliseconds);
        return milliseconds / 1000.0;
    }

    private Priority parsePriority(String name) {
        try {
            return Priority.valueOf(text(name, "normal").toUpperCase(Locale.ROOT));
        } catch (IllegalArgumentException error) {
            throw new ConfigException(name, config.get(name), "use critical, normal or low");
        }
    }

    private static String parseMode(String name, String value) {
        String mode = value.toLowerCase(Locale.ROOT);
        if (!List.of("enforce", "observe", "off").contains(mode)) {
            throw new ConfigException(name, value, "use enforce, observe or off");
        }
        return mode;
    }

    private static String variable(String name, String ifAbsent) {
        return orElse(System.getenv(name), ifAbsent);
    }

    private static String orElse(Object value, String ifBlank) {
        String text = Objects.toString(value, "").strip();
        return text.isEmpty() ? ifBlank : text;
    }
}
