import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** BOOTSTRAP NAME FOLDER RATE [JOIN_AT]: a consumer with default settings. On SIGTERM it finishes its poll and leaves. */
public class StockConsumer {
    private static volatile boolean stopping;

    public static void main(String[] arguments) throws Exception {
        Map<String, Object> config =
                Map.of("bootstrap.servers", arguments[0], "group.id", arguments[1], "auto.offset.reset", "earliest");
        var status = new CompletableFuture<Integer>();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            stopping = true;
            Runtime.getRuntime().halt(status.join());
        }));
        try {
            try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
                var handler = new Handler(Path.of(arguments[2]), Double.parseDouble(arguments[3]));
                while (arguments.length > 4 && handler.now() < Double.parseDouble(arguments[4]) && !stopping) {
                    Thread.sleep(50);
                }
                consumer.subscribe(List.of(arguments[1]));
                while (!stopping) {
                    consumer.poll(Duration.ofSeconds(1)).forEach(record -> handler.handle(record.timestamp()));
                }
                handler.flush();
            }
            status.complete(0);
        } finally {
            status.complete(1);
        }
    }
}
