package guardian.kafka;

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.PartitionInfo;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The throttle's own Kafka clients, made when they are first needed. Only wakeUp is for other threads. */
final class SignalChannel {
    private static final int PARTITION = 0;
    private static final Duration LOOKUP_TIMEOUT = Duration.ofSeconds(2);
    private static final Duration CLOSE_TIMEOUT = Duration.ofMillis(200);

    private final Settings settings;
    private final String name;
    private final Problems problems;
    private volatile Consumer<byte[], byte[]> consumer;
    private Producer<byte[], byte[]> producer;

    SignalChannel(Settings settings, String name, Problems problems) {
        this.settings = settings;
        this.name = name;
        this.problems = problems;
    }

    /**
     * Follows the budgets from their end, or from where it was. Returns false if their topic does not exist:
     * a consumer that was assigned to it all the same would fill the log with warnings.
     */
    boolean listen() {
        if (consumer == null) {
            Map<String, Object> config = clientConfig("budgets");
            config.put("enable.auto.commit", false);
            config.put("allow.auto.create.topics", false);
            config.put("auto.offset.reset", "latest");
            config.put("fetch.max.wait.ms", 250);
            consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        }
        List<PartitionInfo> partitions = consumer.partitionsFor(settings.budgetsTopic, LOOKUP_TIMEOUT);
        boolean exists = partitions != null && !partitions.isEmpty();
        if (exists == consumer.assignment().isEmpty()) {
            consumer.assign(exists ? List.of(new TopicPartition(settings.budgetsTopic, PARTITION)) : List.of());
        }
        return exists;
    }

    List<byte[]> read(Duration timeout) {
        List<byte[]> values = new ArrayList<>();
        consumer.poll(timeout).forEach(record -> values.add(record.value()));
        return values;
    }

    /** Drops reports that cannot be delivered in 3 s, because a late one is out of date. */
    void write(List<Demand> reports) {
        AtomicBoolean failed = new AtomicBoolean(); // A send that fails for want of metadata has waited first.
        for (int index = 0; index < reports.size() && !failed.get(); index++) {
            byte[] key = reports.get(index).topic.getBytes(StandardCharsets.UTF_8);
            byte[] value = reports.get(index).encode(name, settings.enforcing);
            producer().send(new ProducerRecord<>(settings.demandTopic, PARTITION, key, value), (metadata, error) -> {
                if (error != null && !failed.getAndSet(true)) {
                    problems.warn(error, settings.demandTopic, "Write");
                }
            });
        }
    }

    /** Makes a {@code listen} or {@code read} that is under way throw. */
    void wakeUp() {
        Consumer<?, ?> current = consumer;
        if (current != null) {
            current.wakeup();
        }
    }

    /** Closes both clients. The next use makes new ones. */
    @SuppressWarnings("deprecation") // Its successor is not in kafka-clients 3.
    void disconnect() {
        Consumer<?, ?> oldConsumer = consumer;
        Producer<?, ?> oldProducer = producer;
        consumer = null;
        producer = null;
        try {
            if (oldProducer != null) {
                oldProducer.close(CLOSE_TIMEOUT);
            }
        } finally {
            if (oldConsumer != null) {
                oldConsumer.close(CLOSE_TIMEOUT);
            }
        }
    }

    private Producer<byte[], byte[]> producer() {
        if (producer == null) {
            Map<String, Object> config = clientConfig("demand");
            config.put("acks", "1");
            config.put("enable.idempotence", false); // Brokers before 2.8 want another ACL for it.
            config.put("max.in.flight.requests.per.connection", 1); // A retry must not overtake a newer report.
            config.put("linger.ms", 0);
            config.put("delivery.timeout.ms", 3000);
            config.put("max.block.ms", 1000);
            config.put("buffer.memory", 4 << 20);
            producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
        }
        return producer;
    }

    private Map<String, Object> clientConfig(String role) {
        Map<String, Object> config = settings.connection();
        config.put("client.id", "guardian-" + role + "-" + name);
        config.put("request.timeout.ms", 3000); // By default, a client waits on a frozen broker for 30 s.
        config.put("retry.backoff.ms", 200);
        if (ProducerConfig.configNames().contains("enable.metrics.push")) {
            config.put("enable.metrics.push", false);
        }
        return config;
    }
}
