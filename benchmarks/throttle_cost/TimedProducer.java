import java.util.HashMap;
import java.util.Map;
import java.util.Scanner;
import java.util.stream.IntStream;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** TOPIC SETTING...: for each count on its input, it writes that many records and prints the seconds that they took. */
public class TimedProducer {
    public static void main(String[] arguments) {
        Map<String, Object> config = new HashMap<>();
        for (int index = 1; index < arguments.length; index++) {
            config.put(arguments[index].split("=", 2)[0], arguments[index].split("=", 2)[1]);
        }
        byte[][] keys = IntStream.range(0, 10_000).mapToObj(key -> ("" + key).getBytes()).toArray(byte[][]::new);
        byte[] value = new byte[100];
        Callback check = (metadata, error) -> {
            if (error != null) {
                error.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
        };
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            for (Scanner counts = new Scanner(System.in); counts.hasNextInt(); ) {
                int count = counts.nextInt();
                long started = System.nanoTime();
                for (int number = 0; number < count; number++) {
                    producer.send(new ProducerRecord<>(arguments[0], keys[number % keys.length], value), check);
                }
                producer.flush();
                System.out.println((System.nanoTime() - started) / 1e9);
            }
        }
    }
}
