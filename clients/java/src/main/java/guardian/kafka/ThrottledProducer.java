package guardian.kafka;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.Metric;
import org.apache.kafka.common.MetricName;
import org.apache.kafka.common.PartitionInfo;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.config.ConfigException;
import org.apache.kafka.common.metrics.KafkaMetric;

/**
 * A producer whose {@code send} waits for Guardian's budget, or throws {@link ThrottledException}. A refused
 * record is not written, and its callback is not called. All else is left to the producer that it wraps.
 */
public final class ThrottledProducer<K, V> implements Producer<K, V> {
    private static final double DEFAULT_MAX_WAIT = 1;

    private final Producer<K, V> producer;
    private final Settings settings;
    private final Throttle throttle;

    /** Wraps {@code producer}, which was made from {@code config}: a Map or Properties. Closing closes both. */
    public ThrottledProducer(Producer<K, V> producer, Map<?, ?> config) {
        this.producer = Objects.requireNonNull(producer, "producer");
        settings = new Settings(config, DEFAULT_MAX_WAIT);
        if (settings.text("interceptor.classes", "").contains(ThrottleInterceptor.class.getName())) {
            throw new ConfigException("Use ThrottleInterceptor or ThrottledProducer: both would count each record");
        }
        if (!settings.off && settings.text("bootstrap.servers", null) == null) {
            throw new ConfigException("ThrottledProducer needs the producer's configuration, with bootstrap.servers");
        }
        throttle = new Throttle(settings);
    }

    @Override
    public Future<RecordMetadata> send(ProducerRecord<K, V> record) {
        return send(record, null);
    }

    @Override
    public Future<RecordMetadata> send(ProducerRecord<K, V> record, Callback callback) {
        throttle.admitOrRefuse(record.topic(), settings.priority(record.topic()), settings.maxWait);
        return producer.send(record, callback);
    }

    /** Sends with a priority and a longest wait in place of the configured ones. The callback may be null. */
    public Future<RecordMetadata> send(
            ProducerRecord<K, V> record, Priority priority, Duration maxWait, Callback callback) {
        if (maxWait.isNegative()) {
            throw new IllegalArgumentException("maxWait must be 0 or more, not " + maxWait);
        }
        double seconds = maxWait.getSeconds() + maxWait.getNano() * 1e-9;
        throttle.admitOrRefuse(record.topic(), Objects.requireNonNull(priority, "priority"), seconds);
        return producer.send(record, callback);
    }

    @Override
    public void close() {
        throttle.close();
        producer.close();
    }

    @Override
    public void close(Duration timeout) {
        throttle.close();
        producer.close(timeout);
    }

    @Override
    public void flush() {
        producer.flush();
    }

    @Override
    public void initTransactions() {
        producer.initTransactions();
    }

    @Override
    public void beginTransaction() {
        producer.beginTransaction();
    }

    @Override
    public void sendOffsetsToTransaction(Map<TopicPartition, OffsetAndMetadata> offsets, ConsumerGroupMetadata group) {
        producer.sendOffsetsToTransaction(offsets, group);
    }

    /** Part of {@link Producer} in kafka-clients 3 only. */
    @Deprecated
    @SuppressWarnings("removal")
    public void sendOffsetsToTransaction(Map<TopicPartition, OffsetAndMetadata> offsets, String group) {
        producer.sendOffsetsToTransaction(offsets, new ConsumerGroupMetadata(group));
    }

    @Override
    public void commitTransaction() {
        producer.commitTransaction();
    }

    @Override
    public void abortTransaction() {
        producer.abortTransaction();
    }

    @Override
    public List<PartitionInfo> partitionsFor(String topic) {
        return producer.partitionsFor(topic);
    }

    @Override
    public Map<MetricName, ? extends Metric> metrics() {
        return producer.metrics();
    }

    @Override
    public Uuid clientInstanceId(Duration timeout) {
        return producer.clientInstanceId(timeout);
    }

    @Override
    public void registerMetricForSubscription(KafkaMetric metric) {
        producer.registerMetricForSubscription(metric);
    }

    @Override
    public void unregisterMetricFromSubscription(KafkaMetric metric) {
        producer.unregisterMetricFromSubscription(metric);
    }
}
