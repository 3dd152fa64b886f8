import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** BOOTSTRAP GROUP TOPIC RATE: a consumer with default settings. It prints each record's age in milliseconds. */
public class StockConsumer {
    public static void main(String[] arguments) {
        Map<String, Object> config =
                Map.of("bootstrap.servers", arguments[0], "group.id", arguments[1], "auto.offset.reset", "earliest");
        long interval = 1_000_000_000 / Long.parseLong(arguments[3]);
        try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.subscribe(List.of(arguments[2]));
            while (true) {
                var records = consumer.poll(Duration.ofSeconds(1));
                long due = System.nanoTime();
                for (var record : records) {
                    due += interval;
                    LockSupport.parkNanos(due - System.nanoTime());
                    System.out.println("age " + (System.currentTimeMillis() - record.timestamp()));
                }
            }
        }
    }
}
