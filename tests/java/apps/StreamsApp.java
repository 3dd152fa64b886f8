import java.util.Collections;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.Stores;

/** INPUT OUTPUT COPIES SETTING...: counts through a repartition and a changelog, and writes copies of each count. */
public class StreamsApp {
    public static void main(String[] arguments) throws Exception {
        Properties config = new Properties();
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);
        for (int index = 3; index < arguments.length; index++) {
            config.put(arguments[index].split("=", 2)[0], arguments[index].split("=", 2)[1]);
        }
        int copies = Integer.parseInt(arguments[2]);
        StreamsBuilder builder = new StreamsBuilder();
        builder.<String, String>stream(arguments[0])
                .groupBy((key, value) -> value, Grouped.as("by-value"))
                .count(Materialized.<String, Long>as(
                        Stores.inMemoryKeyValueStore("counts")).withCachingDisabled())
                .toStream()
                .flatMapValues(count -> Collections.nCopies(copies, count.toString()))
                .to(arguments[1]);
        try (KafkaStreams streams = new KafkaStreams(builder.build(), config)) {
            streams.setStateListener((state, last) -> System.out.println("state " + state));
            streams.start();
            System.in.read();
        }
    }
}
