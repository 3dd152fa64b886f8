package guardian.kafka;

import java.util.Locale;

/** A topic's budget goes to critical records first, then to normal ones, then to low ones. */
public enum Priority {
    CRITICAL,
    NORMAL,
    LOW;

    /** The name in signals, settings and metrics. */
    @Override
    public String toString() {
        return name().toLowerCase(Locale.ROOT);
    }
}
