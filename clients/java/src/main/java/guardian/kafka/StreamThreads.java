package guardian.kafka;

import java.lang.reflect.Field;
import java.util.regex.Pattern;

/** What the interceptor must know of Kafka Streams, on which this jar does not depend. */
final class StreamThreads {
    private static final Pattern CLIENT_ID = Pattern.compile(".*-StreamThread-\\d+.*-producer");

    private final Problems problems = new Problems();

    static boolean own(String clientId) {
        return CLIENT_ID.matcher(clientId).matches();
    }

    /** The app reads these topics itself, so a thread that waited to write them would be waiting for itself. */
    static boolean isInternal(String topic) {
        return topic.endsWith("-changelog")
                || topic.endsWith("-repartition")
                || topic.endsWith("-subscription-registration-topic")
                || topic.endsWith("-subscription-response-topic");
    }

    /**
     * The seconds that the calling thread may wait: until a third of max.poll.interval.ms has passed since its
     * last poll. Streams tells its producers neither figure, so they are read from the thread.
     */
    double secondsToSpare() {
        Thread thread = Thread.currentThread();
        try {
            if (!(Boolean) thread.getClass().getMethod("isRunning").invoke(thread)) {
                return 0; // It is shutting down.
            }
            long deadline = read(thread, "lastPollMs") + read(thread, "maxPollTimeMs") / 3;
            return Math.max(deadline - System.currentTimeMillis(), 0) / 1000.0;
        } catch (ReflectiveOperationException | RuntimeException error) {
            problems.warn("cannot tell when this Kafka Streams thread must poll, so its records are not delayed");
            return 0;
        }
    }

    private static long read(Thread thread, String name) throws ReflectiveOperationException {
        Field field = thread.getClass().getDeclaredField(name);
        field.setAccessible(true);
        return field.getLong(thread);
    }
}
