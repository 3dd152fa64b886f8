package guardian.kafka;

import java.time.Duration;
import org.apache.kafka.common.KafkaException;

/** The topic's budget is spent. Nothing was written, and the producer and its transaction can still be used. */
public final class ThrottledException extends KafkaException {
    private static final long serialVersionUID = 1;

    private final String topic;
    private final Priority priority;
    private final Duration retryAfter;

    /** Public so that tests of an application can throw one. */
    public ThrottledException(String topic, Priority priority, Duration retryAfter) {
        super("the budget for " + topic + " at priority " + priority + " is spent; retry in "
                + retryAfter.toMillis() + " ms");
        this.topic = topic;
        this.priority = priority;
        this.retryAfter = retryAfter;
    }

    /** The topic of the refused record. */
    public String topic() {
        return topic;
    }

    /** The priority of the refused record. */
    public Priority priority() {
        return priority;
    }

    /** How long to wait before trying again. */
    public Duration retryAfter() {
        return retryAfter;
    }
}
