package guardian.kafka;

import static guardian.kafka.Allowance.NO_LIMIT;

/**
 * The balance is {@code earned - spent}, and is negative while callers wait. A caller waits until {@code earned}
 * reaches its threshold, not until a time, so callers pass in order and the rate may change meanwhile.
 */
final class TokenBucket {
    static final double MIN_DEPTH = 2; // With fewer tokens, slow and irregular traffic never reaches its rate.
    static final double ROUNDING = 1e-6;

    double rate = NO_LIMIT;
    double earned;
    double spent;
    private double depth;
    private double refilledAt;

    /** A bucket that had no limit starts with its depth in tokens, plus {@code extraTokens}. */
    void resize(Allowance size, double now, double extraTokens) {
        tokens(now);
        if (rate == NO_LIMIT && size.rate < NO_LIMIT) {
            earned = spent + size.depth + extraTokens;
        }
        rate = size.rate;
        depth = rate == 0 ? 0 : Math.max(size.depth, MIN_DEPTH);
    }

    /** Refills the bucket, and returns its balance. */
    double tokens(double now) {
        double elapsed = now > refilledAt ? now - refilledAt : 0; // Threads read the clock before they lock.
        refilledAt += elapsed;
        if (rate == NO_LIMIT) {
            earned = spent;
            return NO_LIMIT;
        }
        earned = Math.min(earned + rate * elapsed, spent + depth);
        return earned - spent;
    }

    /** Seconds until {@code earned} reaches {@code threshold}, at the current rate. */
    double secondsUntil(double threshold, double now) {
        if (tokens(now) == NO_LIMIT || earned >= threshold - ROUNDING) {
            return 0;
        }
        return rate == 0 ? NO_LIMIT : (threshold - earned) / rate;
    }
}
