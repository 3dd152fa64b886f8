package guardian.kafka;

import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.Arrays;
import java.util.Locale;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** An application with one producer at a time, which uses only the jar's public classes. */
public class Sender implements Commands {
    private static final MBeanServer JMX = ManagementFactory.getPlatformMBeanServer();

    private Producer<String, String> producer;

    public static void main(String[] arguments) throws Exception {
        new Sender().serve();
    }

    @Override
    public Object answer(String[] words) throws Exception {
        switch (words[0]) {
            case "open":
                open(words[1].equals("wrapped"), Arrays.copyOfRange(words, 2, words.length));
                return true;
            case "send":
                return send(words);
            case "send-from-callback":
                CompletableFuture<Future<?>> second = new CompletableFuture<>();
                producer.send(record(words[1]), (metadata, error) -> second.complete(producer.send(record(words[2]))));
                return second.get().get() != null;
            case "send-interrupted":
                Thread.currentThread().interrupt();
                try {
                    producer.send(record(words[1]));
                } catch (RuntimeException error) {
                    return "[" + Json.quote(error.getClass().getSimpleName()) + "," + Thread.interrupted() + "]";
                }
                return "[null," + Thread.interrupted() + "]";
            case "close-during-send":
                return closeDuringSend(words[1]);
            case "metric":
                ObjectName name = new ObjectName("guardian.kafka:topic=" + words[1] + ",priority=" + words[2] + ",*");
                for (ObjectName found : JMX.queryNames(name, null)) {
                    return JMX.getAttribute(found, words[3]);
                }
                return null;
            case "leftovers":
                return leftovers();
            default: // initTransactions, close and the like
                Producer.class.getMethod(words[0]).invoke(producer);
                return true;
        }
    }

    private void open(boolean wrapped, String[] settings) {
        Properties config = new Properties();
        config.put("key.serializer", StringSerializer.class);
        config.put("value.serializer", StringSerializer.class);
        for (String setting : settings) {
            config.put(setting.split("=", 2)[0], setting.split("=", 2)[1]);
        }
        producer = new KafkaProducer<>(config);
        if (wrapped) {
            producer = new ThrottledProducer<>(producer, config);
        }
    }

    /** TOPIC COUNT THREADS, and perhaps PRIORITY MILLISECONDS. Returns how many records were delivered. */
    private int send(String[] words) {
        return IntStream.range(0, Integer.parseInt(words[3]))
                .mapToObj(index -> CompletableFuture.supplyAsync(() -> sendAll(words), job -> new Thread(job).start()))
                .collect(Collectors.toList())
                .stream()
                .mapToInt(CompletableFuture::join)
                .sum();
    }

    private int sendAll(String[] words) {
        int count = Integer.parseInt(words[2]);
        Stream.Builder<Future<?>> deliveries = Stream.builder();
        for (int index = 0; index < count; index++) {
            try {
                deliveries.add(words.length == 4 ? producer.send(record(words[1])) : sendWithOptions(words));
            } catch (ThrottledException refusal) {
                if (!refusal.topic().equals(words[1]) || refusal.retryAfter().isNegative()) {
                    throw refusal;
                }
            }
        }
        return deliveries.build().mapToInt(Sender::awaitDelivery).sum();
    }

    private Future<?> sendWithOptions(String[] words) {
        Priority priority = Priority.valueOf(words[4].toUpperCase(Locale.ROOT));
        Duration maxWait = Duration.ofMillis(Long.parseLong(words[5]));
        return ((ThrottledProducer<String, String>) producer).send(record(words[1]), priority, maxWait, null);
    }

    private boolean closeDuringSend(String topic) throws Exception {
        Thread caller = new Thread(() -> producer.send(record(topic)));
        caller.setUncaughtExceptionHandler((thread, closed) -> {});
        caller.start();
        while (caller.getState() != Thread.State.TIMED_WAITING) {
            Thread.sleep(10);
        }
        producer.close();
        caller.join();
        return true;
    }

    private static Object leftovers() throws Exception {
        Stream<String> threads = Thread.getAllStackTraces().keySet().stream().map(Thread::getName);
        Stream<String> beans = JMX.queryNames(null, null).stream().map(ObjectName::toString);
        return Stream.concat(threads, beans)
                .filter(name -> name.contains("guardian") || name.contains("kafka"))
                .map(Json::quote)
                .collect(Collectors.toList());
    }

    private static int awaitDelivery(Future<?> delivery) {
        try {
            delivery.get();
            return 1;
        } catch (Exception error) {
            throw new IllegalStateException(error);
        }
    }

    private static ProducerRecord<String, String> record(String topic) {
        return new ProducerRecord<>(topic, "value");
    }
}
