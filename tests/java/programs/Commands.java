package guardian.kafka;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;

/** Answers each line of tab-separated words on stdin with a line of JSON. */
interface Commands {
    Object answer(String[] words) throws Exception;

    default void serve() throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            try {
                System.out.println(answer(line.split("\t", -1)));
            } catch (Exception error) {
                System.out.println("{\"error\":" + Json.quote(error + " " + error.getCause()) + "}");
            }
        }
    }
}
