import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Confluent's parallel-consumer in key order. It reads the same variables and writes the same files as probe.py. */
public class WithParallelConsumer {
    private static final byte[] numbers = new byte[4 * Integer.parseInt(setup("RECORDS"))];
    private static final AtomicInteger handled = new AtomicInteger();

    public static void main(String[] arguments) throws Exception {
        System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "error");
        Map<String, Object> config = Map.of(
                "bootstrap.servers", setup("BOOTSTRAP"),
                "group.id", setup("GROUP"),
                "auto.offset.reset", "earliest",
                "enable.auto.commit", false,
                "max.poll.records", 5000,
                // Small fetches mix the partitions, so that its buffer holds more distinct keys.
                "max.partition.fetch.bytes", 131072);
        var options = ParallelConsumerOptions.<String, byte[]>builder()
                .consumer(new KafkaConsumer<>(config, new StringDeserializer(), new ByteArrayDeserializer()))
                .ordering(ParallelConsumerOptions.ProcessingOrder.KEY)
                .maxConcurrency(Integer.parseInt(setup("CONCURRENCY")))
                .messageBufferSize(40_000) // by default it grows its buffer in steps two seconds apart
                .build();
        long sleepMillis = Math.round(1000 * Double.parseDouble(setup("SLEEP")));
        var processor = ParallelStreamProcessor.createEosStreamProcessor(options);
        processor.subscribe(List.of(setup("TOPIC")));
        processor.poll(context -> {
            try {
                Thread.sleep(sleepMillis);
            } catch (InterruptedException error) {
                throw new IllegalStateException(error);
            }
            System.arraycopy(context.value(), 0, numbers, 4 * handled.getAndIncrement(), 4);
        });

        Thread progress = new Thread(WithParallelConsumer::writeProgress);
        progress.start();
        System.in.readAllBytes();
        Files.write(Path.of("numbers"), Arrays.copyOf(numbers, Math.min(numbers.length, 4 * handled.get())));
        Files.writeString(Path.of("extras"), "{}");
        Runtime.getRuntime().halt(0);
    }

    private static void writeProgress() {
        var system = ManagementFactory.getPlatformMXBean(com.sun.management.OperatingSystemMXBean.class);
        try (OutputStream file = Files.newOutputStream(Path.of("progress"))) {
            while (true) {
                String line = System.nanoTime() / 1e9 + " " + handled + " " + system.getProcessCpuTime() / 1e9;
                file.write((line + "\n").getBytes());
                Thread.sleep(20);
            }
        } catch (IOException | InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }

    /** Each is a JSON number, or a JSON string without escapes. */
    private static String setup(String name) {
        return System.getenv("CONTESTANT_" + name).replace("\"", "");
    }
}
