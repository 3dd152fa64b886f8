package guardian.kafka;

import java.util.concurrent.atomic.AtomicInteger;

/**
 * Admission for one topic at one priority. It does no I/O, and takes the time as an argument.
 *
 * <p>A permit is a token taken in advance and already counted as admitted, so that most records need neither the
 * lock nor the clock.
 */
final class Limiter {
    private static final int MAX_PERMITS = 512;
    private static final int TOKENS_PER_PERMIT = 64; // The bucket refills behind permits, so they must be few.
    // Later records pay for those that overran the budget, but for no more than this many seconds' worth.
    private static final double MAX_DEBT_SECONDS = 30;
    // Advice to retry allows at most this long for each record ahead, because a tiny limit rarely lasts.
    private static final double MAX_SECONDS_PER_RECORD = 5;

    private final TokenBucket enforced = new TokenBucket(); // Delays or refuses records.
    private final TokenBucket observed = new TokenBucket(); // Only counts them.
    private final AtomicInteger permits = new AtomicInteger();
    private Counts counts = new Counts();
    private int waiting;

    /** A record's place in the queue. It ends when {@code poll} returns 0, or with refuse or overrun. */
    final class Waiter {
        private final double threshold;
        private double countedUntil;

        private Waiter(double threshold, double now) {
            this.threshold = threshold;
            countedUntil = now;
        }

        /** The seconds left to wait. At 0 the record is admitted. */
        double poll(double now) {
            synchronized (Limiter.this) {
                counts.waited += now - countedUntil;
                countedUntil = now;
                double remaining = enforced.secondsUntil(threshold, now);
                if (remaining == 0) {
                    waiting--;
                    countAdmitted(now);
                }
                return remaining;
            }
        }

        /** Gives up the place, and returns the seconds after which to try again. */
        double refuse(double now) {
            synchronized (Limiter.this) {
                double ahead = enforced.rate == 0 ? 1 : Math.max(threshold - enforced.earned, 1);
                double retryAfter = Math.min(enforced.secondsUntil(threshold, now), ahead * MAX_SECONDS_PER_RECORD);
                waiting--;
                returnToken();
                counts.refused++;
                return retryAfter;
            }
        }

        /** Admits the record before its turn. */
        void overrun(double now) {
            synchronized (Limiter.this) {
                if (enforced.secondsUntil(threshold, now) > MAX_DEBT_SECONDS) {
                    returnToken();
                }
                waiting--;
                countAdmitted(now);
                counts.overran++;
            }
        }

        private void returnToken() {
            if (threshold >= enforced.spent - TokenBucket.ROUNDING) {
                enforced.spent--; // It is the last in the queue.
            } else {
                enforced.earned++; // Those behind it move up.
            }
        }
    }

    synchronized void resize(Allowance enforcedSize, Allowance observedSize, double now, double extraTokens) {
        returnPermits();
        enforced.resize(enforcedSize, now, extraTokens);
        observed.resize(observedSize, now, extraTokens);
    }

    boolean takePermit() {
        return permits.getAndUpdate(left -> Math.max(left - 1, 0)) > 0;
    }

    /** Admits a record if there is a token for it. */
    synchronized boolean tryAdmit(double now) {
        if (enforced.secondsUntil(enforced.spent + 1, now) > 0) {
            return false;
        }
        enforced.spent++;
        countAdmitted(now);
        issuePermits(now);
        return true;
    }

    synchronized Waiter queue(double now) {
        enforced.tokens(now);
        waiting++;
        return new Waiter(++enforced.spent, now);
    }

    /** Returns and resets the counts. Null if nothing has happened. */
    synchronized Counts takeCounts() {
        returnPermits();
        Counts taken = counts;
        counts = new Counts();
        return taken.admitted + taken.refused + taken.waited + waiting > 0 ? taken : null;
    }

    private void issuePermits(double now) {
        double available = Math.min(enforced.tokens(now), observed.tokens(now));
        int count = (int) Math.min(available / TOKENS_PER_PERMIT, MAX_PERMITS);
        if (count > 0 && permits.compareAndSet(0, count)) {
            enforced.spent += count;
            observed.spent += count;
            counts.admitted += count;
        }
    }

    private void returnPermits() {
        int unused = permits.getAndSet(0);
        enforced.earned += unused;
        observed.earned += unused;
        counts.admitted -= unused;
    }

    private void countAdmitted(double now) {
        counts.admitted++;
        if (observed.tokens(now) >= 1) {
            observed.spent++;
        } else {
            counts.wouldRefuse++;
        }
    }
}
