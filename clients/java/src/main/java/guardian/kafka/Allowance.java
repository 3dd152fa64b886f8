package guardian.kafka;

/** The size of a token bucket: it fills at {@code rate} records a second, and holds {@code depth} records. */
final class Allowance {
    static final double NO_LIMIT = Double.POSITIVE_INFINITY;
    static final Allowance UNLIMITED = new Allowance(NO_LIMIT, NO_LIMIT);

    final double rate;
    final double depth;

    Allowance(double rate, double depth) {
        this.rate = rate;
        this.depth = depth;
    }

    Allowance within(Allowance other) {
        return new Allowance(Math.min(rate, other.rate), Math.min(depth, other.depth));
    }
}
