package guardian.kafka;

import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import javax.management.JMException;
import javax.management.ObjectName;

/** Keeps a throttle's MBeans. Only its background thread calls this. */
final class Metrics {
    private static final int MAX_TOPICS = 1000;
    private static final String OTHER = "(other)"; // Stands for the topics past that. No topic has this name.

    private final String clientId;
    private final BudgetTable budgets;
    private final Problems problems = new Problems();
    private final Map<String, Map<Priority, Bean>> beans = new HashMap<>();
    private final List<ObjectName> registered = new ArrayList<>();

    Metrics(String clientId, BudgetTable budgets) {
        this.clientId = clientId;
        this.budgets = budgets;
    }

    /** A value in an MBean's name, quoted when Kafka would quote it. */
    static String label(String value) {
        return value.matches("[\\w%. \t-]*") ? value : ObjectName.quote(value);
    }

    void record(Demand demand) {
        String topic = beans.size() < MAX_TOPICS || beans.containsKey(demand.topic) ? demand.topic : OTHER;
        Map<Priority, Bean> byPriority = beans.computeIfAbsent(topic, absent -> new EnumMap<>(Priority.class));
        demand.priorities.forEach((priority, counts) -> {
            Bean bean = byPriority.computeIfAbsent(priority, absent -> register(new Bean(topic, priority)));
            bean.total = bean.total.plus(counts);
        });
    }

    void close() {
        for (ObjectName name : registered) {
            try {
                ManagementFactory.getPlatformMBeanServer().unregisterMBean(name);
            } catch (JMException error) {
                Problems.LOG.debug("{} was already removed", name);
            }
        }
    }

    private Bean register(Bean bean) {
        try {
            ObjectName name = new ObjectName("guardian.kafka:type=throttle,client-id=" + label(clientId)
                    + ",topic=" + label(bean.topic) + ",priority=" + bean.priority);
            ManagementFactory.getPlatformMBeanServer().registerMBean(bean, name);
            registered.add(name);
        } catch (JMException | SecurityException error) {
            problems.warn("cannot publish metrics, probably since two producers have the client.id " + clientId);
        }
        return bean;
    }

    private final class Bean implements ThrottleMXBean {
        final String topic;
        final Priority priority;
        volatile Counts total = new Counts();

        Bean(String topic, Priority priority) {
            this.topic = topic;
            this.priority = priority;
        }

        @Override
        public long getAdmittedRecords() {
            return total.admitted;
        }

        @Override
        public long getRefusedRecords() {
            return total.refused;
        }

        @Override
        public long getWouldRefuseRecords() {
            return total.wouldRefuse;
        }

        @Override
        public long getOverrunRecords() {
            return total.overran;
        }

        @Override
        public double getWaitedSeconds() {
            return total.waited;
        }

        @Override
        public double getBudgetRecordsPerSecond() {
            return budgets.limit(topic, priority, Clock.now());
        }

        @Override
        public double getSignalAgeSeconds() {
            return budgets.signalAge(topic, Clock.now());
        }

        @Override
        public boolean isSignalLost() {
            return budgets.isLost(topic, Clock.now());
        }
    }
}
