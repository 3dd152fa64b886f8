package guardian.kafka;

import java.util.concurrent.locks.LockSupport;

/** Monotonic time in seconds, the unit of every time in this package. */
final class Clock {
    private static final long START = System.nanoTime();

    private Clock() {}

    static double now() {
        return (System.nanoTime() - START) * 1e-9;
    }

    /** Returns early if the thread is interrupted, and leaves it interrupted. */
    static void sleep(double seconds) {
        LockSupport.parkNanos((long) Math.ceil(seconds * 1e9));
    }
}
