package guardian.kafka;

/** Admission for one topic at one priority. It does no I/O, and takes the time as an argument. */
final class Limiter {
    // Later records pay for those that overran the budget, but for no more than this many seconds' worth.
    private static final double MAX_DEBT_SECONDS = 30;
    // Advice to retry allows at most this long for each record ahead, because a tiny limit rarely lasts.
    private static final double MAX_SECONDS_PER_RECORD = 5;

    private final TokenBucket enforced = new TokenBucket(); // Delays or refuses records.
    private final TokenBucket observed = new TokenBucket(); // Only counts them.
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
        enforced.resize(enforcedSize, now, extraTokens);
        observed.resize(observedSize, now, extraTokens);
    }

    /** Admits a record if there is a token for it. */
    synchronized boolean tryAdmit(double now) {
        if (enforced.secondsUntil(enforced.spent + 1, now) > 0) {
            return false;
        }
        enforced.spent++;
        countAdmitted(now);
        return true;
    }

    synchronized Waiter queue(double now) {
        enforced.tokens(now);
        waiting++;
        return new Waiter(++enforced.spent, now);
    }

    /** Returns and resets the counts. Null if nothing has happened. */
    synchronized Counts takeCounts() {
        Counts taken = counts;
        counts = new Counts();
        return taken.admitted + taken.refused + taken.waited + waiting > 0 ? taken : null;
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
