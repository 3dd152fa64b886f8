package guardian.kafka;

import java.util.HashSet;
import java.util.Set;
import org.apache.kafka.common.errors.AuthenticationException;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.errors.TopicAuthorizationException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Logs each problem once. */
final class Problems {
    static final Logger LOG = LoggerFactory.getLogger("guardian.throttle");
    private static final int MAX_PROBLEMS = 100;

    private final Set<String> logged = new HashSet<>();

    synchronized void warn(String problem) {
        if (logged.size() < MAX_PROBLEMS && logged.add(problem)) {
            LOG.warn("Throttle: {}. Producing continues.", problem);
        }
    }

    /** Leaves out the error's message, which may quote a login. {@code right} is Read or Write. */
    void warn(Throwable error, String topic, String right) {
        if (error instanceof TopicAuthorizationException) {
            warn("topic " + topic + " is denied; grant " + right + " on it");
        } else if (error instanceof AuthenticationException) {
            warn("Kafka refused the credentials");
        } else if (error instanceof TimeoutException) {
            warn("cannot use topic " + topic + ": Kafka did not answer in time");
        } else {
            Throwable cause = error.getCause() == null ? error : error.getCause();
            warn("cannot use topic " + topic + ": " + cause.getClass().getName());
        }
    }

    /** Lets the same problems be logged in the next outage. */
    synchronized void forget() {
        logged.clear();
    }
}
