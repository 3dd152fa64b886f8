package guardian.kafka;

import java.lang.management.ManagementFactory;
import java.util.Objects;
import javax.management.JMException;
import javax.management.ObjectName;

/** Keeps the waits within one transaction to a third of transaction.timeout.ms, so that it can still commit. */
final class Transactions {
    private final String producerMetrics;
    private final double timeout;
    private Object current;
    private double waited;
    private double lastWaitAt;

    Transactions(String clientId, double timeout) {
        producerMetrics = "kafka.producer:type=producer-metrics,client-id=" + Metrics.label(clientId);
        this.timeout = timeout;
    }

    synchronized double secondsToSpare(double now) {
        Object transaction = identify();
        // No transaction outlasts the timeout, which tells of a new one where the metric does not.
        if (!Objects.equals(transaction, current) || now - lastWaitAt > timeout) {
            current = transaction;
            waited = 0;
        }
        return Math.max(timeout / 3 - waited, 0);
    }

    synchronized void addWait(double seconds, double now) {
        waited += seconds;
        lastWaitAt = now;
    }

    /** An interceptor is not told of transactions, but this metric of its producer grows as each begins. */
    private Object identify() {
        try {
            return ManagementFactory.getPlatformMBeanServer()
                    .getAttribute(new ObjectName(producerMetrics), "txn-begin-time-ns-total");
        } catch (JMException | SecurityException error) {
            return null; // It is kafka-clients 3.0, or JMX is turned off.
        }
    }
}
