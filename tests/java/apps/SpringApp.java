package shop;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.kafka.core.KafkaTemplate;

/** TOPIC COUNT --SETTING...: a Spring Boot application that knows nothing of Guardian. */
@EnableAutoConfiguration
public class SpringApp {
    @SuppressWarnings("unchecked")
    public static void main(String[] arguments) {
        try (ConfigurableApplicationContext context = SpringApplication.run(SpringApp.class, arguments)) {
            KafkaTemplate<String, String> template = context.getBean(KafkaTemplate.class);
            for (int index = 0; index < Integer.parseInt(arguments[1]); index++) {
                template.send(arguments[0], "value");
            }
        }
        boolean left = Thread.getAllStackTraces().keySet().stream().anyMatch(t -> t.getName().contains("guardian"));
        System.out.println("threads left: " + left);
    }
}
