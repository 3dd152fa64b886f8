import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.serialization.*;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.tools.ProducerPerformance;

/**
 * The clients of the mixed cluster, as threads of one JVM. mixed.py describes them.
 *
 * <p>Arguments: the bootstrap servers and a folder for state. Each line on stdin is a command, and is answered
 * with one line of JSON on stdout.
 */
public class MixedClients {
    static final String EVENTS = "events", COPIES = "copies", SHARE_GROUP = "share";
    static final int RATE = 200;
    static final Duration POLL = Duration.ofMillis(500);

    static final Set<String> working = ConcurrentHashMap.newKeySet();
    static volatile long stoppedAt = Long.MAX_VALUE;
    static String bootstrap;

    interface Client {
        void run() throws Exception;
    }

    interface Handler {
        void handle(ConsumerRecord<String, String> record) throws Exception;
    }

    public static void main(String[] arguments) throws Exception {
        bootstrap = arguments[0];
        var answers = System.out;
        System.setOut(System.err); // ProducerPerformance prints its progress
        Thread.currentThread().setContextClassLoader(MixedClients.class.getClassLoader()); // to find StopInterceptor

        keepRunning("producer", MixedClients::produce);
        keepRunning("slow", () -> consume("slow", EVENTS, paced(RATE / 2, record -> {})));
        keepRunning("kip-848", () -> consume("kip-848", EVENTS, record -> {}, "group.protocol=consumer"));
        keepRunning("read-committed",
            () -> consume("read-committed", COPIES, record -> {}, "isolation.level=read_committed"));
        keepRunning("transactional", MixedClients::copyInTransactions);
        keepRunning("manual", MixedClients::consumeAssigned);
        keepRunning(SHARE_GROUP, MixedClients::consumeShared);
        startStreams("streams-classic", "classic", arguments[1]);
        startStreams("streams", "streams", arguments[1]);

        var admin = Admin.create(settings("request.timeout.ms=3000", "default.api.timeout.ms=5000"));
        var json = new ObjectMapper();
        var commands = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = commands.readLine()) != null; ) {
            var words = line.split("\t");
            Object answer = switch (words[0]) {
                case "working" -> working;
                case "offsets" -> offsets(admin);
                case "stop" -> stoppedAt = System.currentTimeMillis();
                case "journal" -> startJournal(words[1], words[2], Integer.parseInt(words[3]), words[4]);
                default -> throw new IllegalArgumentException(line);
            };
            answers.println(json.writeValueAsString(answer));
        }
        System.exit(0);
    }

    static void produce() throws Exception {
        ProducerPerformance.main(new String[] {
            "--bootstrap-server", bootstrap, "--topic", EVENTS, "--record-size", "100",
            "--throughput", "" + RATE, "--num-records", "100000000", "--reporting-interval", "60000",
            "--command-property", "linger.ms=100", "interceptor.classes=" + StopInterceptor.class.getName(),
        });
    }

    /** ProducerPerformance cannot be told to stop, so this blocks it inside send(). */
    public static class StopInterceptor implements ProducerInterceptor<byte[], byte[]> {
        public ProducerRecord<byte[], byte[]> onSend(ProducerRecord<byte[], byte[]> record) {
            blockIfStopped(4);
            return record;
        }

        public void configure(Map<String, ?> settings) {}

        public void close() {}
    }

    static void consume(String group, String topic, Handler handler, String... extra) throws Exception {
        try (var consumer = consumer(group, extra)) {
            consumer.subscribe(List.of(topic));
            while (true) {
                for (var record : consumer.poll(POLL)) {
                    blockIfStopped(0);
                    handler.handle(record);
                    working.add(group);
                }
            }
        }
    }

    static boolean startJournal(String group, String topic, int rate, String path) throws IOException {
        var journal = new PrintStream(new BufferedOutputStream(new FileOutputStream(path)), true);
        Handler writeLine = record ->
            journal.println(System.currentTimeMillis() + " " + record.timestamp() + " " + record.partition());
        keepRunning(group, () -> consume(group, topic, paced(rate, writeLine)));
        return true;
    }

    static void consumeAssigned() {
        try (var consumer = consumer("manual", "enable.auto.commit=false")) {
            consumer.assign(consumer.partitionsFor(EVENTS).stream()
                .map(each -> new TopicPartition(EVENTS, each.partition())).toList());
            for (long due = System.currentTimeMillis() + 5_000; ; blockIfStopped(0)) {
                if (!consumer.poll(POLL).isEmpty() && System.currentTimeMillis() >= due) {
                    consumer.commitSync();
                    due = System.currentTimeMillis() + 60_000;
                    working.add("manual");
                }
            }
        }
    }

    static void consumeShared() {
        var text = new StringDeserializer();
        try (var consumer = new KafkaShareConsumer<>(settings("group.id=" + SHARE_GROUP), text, text)) {
            consumer.subscribe(List.of(EVENTS));
            for (; ; blockIfStopped(0)) {
                if (!consumer.poll(POLL).isEmpty()) {
                    consumer.commitSync();
                    working.add(SHARE_GROUP);
                }
            }
        }
    }

    /** Every tenth transaction is aborted, and its records are read again. */
    static void copyInTransactions() throws Exception {
        var text = new StringSerializer();
        try (var consumer = consumer("transactional", "enable.auto.commit=false");
                var producer = new KafkaProducer<>(settings("transactional.id=copier"), text, text)) {
            producer.initTransactions();
            consumer.subscribe(List.of(EVENTS));
            for (int count = 1; ; blockIfStopped(2)) {
                var records = consumer.poll(POLL);
                if (records.isEmpty()) continue;
                producer.beginTransaction();
                for (var record : records) {
                    producer.send(new ProducerRecord<>(COPIES, "" + record.offset(), record.value()));
                }
                producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
                if (count++ % 10 == 0) {
                    producer.flush();
                    producer.abortTransaction();
                    records.partitions().forEach(each -> consumer.seek(each, records.records(each).get(0).offset()));
                } else {
                    producer.commitTransaction();
                    working.add("transactional");
                }
                if (records.count() < RATE) Thread.sleep(500); // fewer transactions leave CPU for the tests
            }
        }
    }

    /** Counts by a new key, so the group also reads a repartition topic, which Streams purges behind it. */
    static void startStreams(String group, String protocol, String folder) {
        var topology = new StreamsBuilder();
        topology.<String, String>stream(EVENTS)
            .peek((key, value) -> {
                blockIfStopped(0);
                working.add(group);
            })
            .groupBy((key, value) -> value.substring(0, 1))
            .count(Materialized.as(Stores.inMemoryKeyValueStore("counts")));
        var text = Serdes.StringSerde.class.getName();
        var streams = new KafkaStreams(topology.build(), settings(
            "application.id=" + group, "group.protocol=" + protocol, "state.dir=" + folder,
            "default.key.serde=" + text, "default.value.serde=" + text));
        streams.setUncaughtExceptionHandler(error -> StreamThreadExceptionResponse.REPLACE_THREAD);
        streams.start();
    }

    record Commit(String group, TopicPartition partition, long offset, Optional<Long> shareLag) {}

    /** Rows of group, topic, partition and the fields of mixed.py's Offsets; null if any could not be read. */
    static List<List<Object>> offsets(Admin admin) throws InterruptedException {
        try {
            var specs = new HashMap<String, ListConsumerGroupOffsetsSpec>();
            working.forEach(group -> specs.put(group, new ListConsumerGroupOffsetsSpec()));
            specs.remove(SHARE_GROUP);
            var commits = new ArrayList<Commit>();
            admin.listConsumerGroupOffsets(specs).all().get().forEach((group, offsets) ->
                offsets.forEach((partition, commit) -> {
                    if (commit != null) commits.add(new Commit(group, partition, commit.offset(), Optional.empty()));
                }));
            var shared = admin.listShareGroupOffsets(Map.of(SHARE_GROUP, new ListShareGroupOffsetsSpec()));
            shared.partitionsToOffsetInfo(SHARE_GROUP).get().forEach((partition, state) -> {
                if (state != null) commits.add(new Commit(SHARE_GROUP, partition, state.startOffset(), state.lag()));
            });

            var latest = new HashMap<TopicPartition, OffsetSpec>();
            commits.forEach(commit -> latest.put(commit.partition, OffsetSpec.latest()));
            var ends = admin.listOffsets(latest).all().get();
            var rows = new ArrayList<List<Object>>();
            for (var commit : commits) {
                var partition = commit.partition;
                long end = ends.get(partition).offset();
                long finished = commit.shareLag.map(lag -> end - lag - commit.offset).orElse(0L);
                rows.add(List.of(commit.group, partition.topic(), partition.partition(), commit.offset, end, finished));
            }
            return rows;
        } catch (ExecutionException | KafkaException error) {
            System.err.println("The offsets could not be read: " + error);
            return null;
        }
    }

    /**
     * Blocks forever, from this many seconds after the stop command. Consumers stop before producers, so each
     * group is left with some lag. Heartbeats continue, so members stay until max.poll.interval.ms has passed.
     */
    static void blockIfStopped(int seconds) {
        while (System.currentTimeMillis() - seconds * 1000L >= stoppedAt) LockSupport.park();
    }

    /** Handles `rate` records a second. It makes up for a late wake-up, but not for time without records. */
    static Handler paced(int rate, Handler handler) {
        long[] due = {System.nanoTime()};
        return record -> {
            handler.handle(record);
            due[0] = Math.max(due[0], System.nanoTime() - 100_000_000) + 1_000_000_000 / rate;
            LockSupport.parkNanos(due[0] - System.nanoTime());
        };
    }

    /** Starts a client again whenever it fails, as a supervisor would. */
    static void keepRunning(String name, Client client) {
        new Thread(() -> {
            while (true) {
                try {
                    client.run();
                } catch (Exception error) {
                    System.err.println(name + " starts again after " + error);
                }
                LockSupport.parkNanos(1_000_000_000);
            }
        }, name).start();
    }

    static KafkaConsumer<String, String> consumer(String group, String... extra) {
        var settings = settings(extra);
        settings.putAll(Map.of("group.id", group, "auto.offset.reset", "earliest"));
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    static Properties settings(String... pairs) {
        var settings = new Properties();
        settings.put("bootstrap.servers", bootstrap);
        for (var pair : pairs) settings.put(pair.split("=", 2)[0], pair.split("=", 2)[1]);
        return settings;
    }
}
