package guardian.kafka;

/** The metrics of one producer, topic and priority. Totals are brought up to date once a second. */
public interface ThrottleMXBean {
    /** Records that the throttle let through. */
    long getAdmittedRecords();

    /** Records that the throttle refused. */
    long getRefusedRecords();

    /** Admitted records that were over an observed budget. */
    long getWouldRefuseRecords();

    /** Admitted records that were over an enforced budget, but could wait no longer. */
    long getOverrunRecords();

    /** Time that callers waited for the budget. */
    double getWaitedSeconds();

    /** This producer's limit, or infinity. */
    double getBudgetRecordsPerSecond();

    /** Time since the last budget arrived, or NaN. */
    double getSignalAgeSeconds();

    /** Whether the topic's budgets have expired. */
    boolean isSignalLost();
}
