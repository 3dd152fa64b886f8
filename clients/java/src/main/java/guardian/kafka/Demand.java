package guardian.kafka;

import java.nio.charset.StandardCharsets;
import java.util.Locale;
import java.util.Map;
import java.util.StringJoiner;

/** What this producer was asked to write to one topic. docs/signals.md specifies the record. */
final class Demand {
    final String topic;
    final Map<Priority, Counts> priorities;
    private final double seconds;

    Demand(String topic, double seconds, Map<Priority, Counts> priorities) {
        this.topic = topic;
        this.seconds = seconds;
        this.priorities = priorities;
    }

    byte[] encode(String producer, boolean enforcing) {
        StringJoiner byPriority = new StringJoiner(",", "{", "}");
        priorities.forEach((priority, counts) -> byPriority.add(String.format(
                Locale.ROOT,
                "\"%s\":{\"admitted\":%d,\"refused\":%d,\"would_refuse\":%d,\"waited\":%.6f}",
                priority, counts.admitted, counts.refused, counts.wouldRefuse, counts.waited)));
        String json = String.format(
                Locale.ROOT,
                "{\"version\":1,\"topic\":%s,\"producer\":%s,\"mode\":\"%s\",\"seconds\":%.6f,\"priorities\":%s}",
                Json.quote(topic), Json.quote(producer), enforcing ? "enforce" : "observe", seconds, byPriority);
        return json.getBytes(StandardCharsets.UTF_8);
    }
}
