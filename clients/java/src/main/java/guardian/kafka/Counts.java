package guardian.kafka;

/** What became of the records of one topic and priority. */
final class Counts {
    long admitted;
    long refused;
    long wouldRefuse; // Admitted, but over an observed budget.
    long overran; // Admitted, but over an enforced budget, since they could be neither delayed nor refused.
    double waited; // Seconds, summed over callers.

    Counts plus(Counts other) {
        Counts sum = new Counts();
        sum.admitted = admitted + other.admitted;
        sum.refused = refused + other.refused;
        sum.wouldRefuse = wouldRefuse + other.wouldRefuse;
        sum.overran = overran + other.overran;
        sum.waited = waited + other.waited;
        return sum;
    }
}
