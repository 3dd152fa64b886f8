package guardian.kafka;

import java.util.Map;
import java.util.function.DoubleSupplier;
import org.apache.kafka.clients.producer.ProducerInterceptor;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;

/**
 * Makes {@code send} wait for Guardian's budget. Name this class in a producer's {@code interceptor.classes}.
 *
 * <p>Kafka lets no interceptor refuse a record, so one that has waited for {@code guardian.max.wait.ms} is sent.
 * {@link ThrottledProducer} refuses it instead.
 */
public final class ThrottleInterceptor<K, V> implements ProducerInterceptor<K, V> {
    private static final double DEFAULT_MAX_WAIT = 5;

    private final DoubleSupplier maxWait = this::maxWait;
    private Settings settings;
    private Throttle throttle;
    private StreamThreads streams; // Null outside Kafka Streams.
    private Transactions transactions; // Null without a transactional.id.

    /** Kafka calls this, and then {@link #configure}. */
    public ThrottleInterceptor() {}

    @Override
    public void configure(Map<String, ?> config) {
        settings = new Settings(config, DEFAULT_MAX_WAIT);
        String clientId = settings.text("client.id", "");
        if (StreamThreads.own(clientId)) {
            streams = new StreamThreads();
        }
        if (settings.text("transactional.id", null) != null) {
            transactions = new Transactions(clientId, settings.seconds("transaction.timeout.ms", 60));
        }
        throttle = new Throttle(settings);
    }

    @Override
    public ProducerRecord<K, V> onSend(ProducerRecord<K, V> record) {
        String topic = record.topic();
        if (streams == null || !StreamThreads.isInternal(topic)) {
            double waited = throttle.delay(topic, settings.priority(topic), maxWait);
            if (waited > 0 && transactions != null) {
                transactions.addWait(waited, Clock.now());
            }
        }
        return record;
    }

    @Override
    public void onAcknowledgement(RecordMetadata metadata, Exception error) {}

    @Override
    public void close() {
        if (throttle != null) {
            throttle.close();
        }
    }

    private double maxWait() {
        double seconds = settings.maxWait;
        if (streams != null) {
            seconds = Math.min(seconds, streams.secondsToSpare());
        }
        if (transactions != null) {
            seconds = Math.min(seconds, transactions.secondsToSpare(Clock.now()));
        }
        return seconds;
    }
}
