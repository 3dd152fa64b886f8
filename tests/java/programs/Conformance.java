package guardian.kafka;

import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.Locale;
import java.util.stream.Collectors;

/** Takes the steps of the conformance cases. Each command's second word is the time. */
public class Conformance implements Commands {
    private BudgetTable table;
    private boolean enforcing;

    public static void main(String[] arguments) throws Exception {
        new Conformance().serve();
    }

    @Override
    public Object answer(String[] words) {
        double now = Double.parseDouble(words[1]);
        switch (words[0]) {
            case "start":
                enforcing = words[2].equals("enforce");
                table = new BudgetTable(enforcing, 0, now);
                return true;
            case "receive":
                return receive(words.length > 2 ? Base64.getDecoder().decode(words[2]) : null, now);
            case "offer":
                Priority priority = Priority.valueOf(words[3].toUpperCase(Locale.ROOT));
                return offer(words[2], priority, Integer.parseInt(words[4]), now);
            default:
                return table.tick(now).stream()
                        .filter(demand -> table.isProtected(demand.topic, now))
                        .map(demand -> new String(demand.encode("producer", enforcing), StandardCharsets.UTF_8))
                        .map(Json::quote)
                        .collect(Collectors.toList());
        }
    }

    private boolean receive(byte[] record, double now) {
        try {
            table.receive(new Budget(record, now));
            return true;
        } catch (IllegalArgumentException skipped) {
            return false;
        }
    }

    private int offer(String topic, Priority priority, int count, double now) {
        Limiter limiter = table.limiter(topic, priority, now);
        int admitted = 0;
        for (int index = 0; index < count; index++) {
            if (table.takePermit(topic, priority) || limiter.tryAdmit(now)) {
                admitted++;
            } else {
                limiter.queue(now).refuse(now);
            }
        }
        return admitted;
    }
}
