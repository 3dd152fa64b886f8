import java.nio.file.Path;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.processor.api.Processor;

/** BOOTSTRAP NAME FOLDER RATE: a Streams app with default settings, so it commits every 30 s. */
public class StreamsApp {
    public static void main(String[] arguments) throws Exception {
        Properties config = new Properties();
        config.put("bootstrap.servers", arguments[0]);
        config.put("application.id", arguments[1]);
        config.put("state.dir", Path.of(arguments[2], "state").toString());
        var handler = new Handler(Path.of(arguments[2]), Double.parseDouble(arguments[3]));
        StreamsBuilder builder = new StreamsBuilder();
        builder.stream(arguments[1], Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
                .process(() -> new Processor<byte[], byte[], Void, Void>() {
                    @Override
                    public void process(org.apache.kafka.streams.processor.api.Record<byte[], byte[]> record) {
                        handler.handle(record.timestamp());
                    }
                });
        new KafkaStreams(builder.build(), config).start();
    }
}
