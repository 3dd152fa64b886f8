package guardian.kafka;

import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** As much JSON as signals need, since kafka-clients brings no library for it. */
final class Json {
    private static final int MAX_DEPTH = 200;
    private static final Pattern NUMBER = Pattern.compile("-?(0|[1-9]\\d*)(\\.\\d+)?([eE][+-]?\\d+)?");
    private static final Pattern FOUR_HEX_DIGITS = Pattern.compile("\\p{XDigit}{4}");

    private final String text;
    private int position;

    private Json(String text) {
        this.text = text;
    }

    /** Returns a Map, List, String, Double, Boolean or null, or throws IllegalArgumentException. */
    static Object parse(byte[] bytes) {
        Json json;
        try {
            json = new Json(StandardCharsets.UTF_8.newDecoder().decode(ByteBuffer.wrap(bytes)).toString());
        } catch (CharacterCodingException error) {
            throw new IllegalArgumentException("it is not UTF-8");
        }
        Object value = json.value(0);
        json.skipSpace();
        require(json.position == json.text.length());
        return value;
    }

    static String quote(String text) {
        StringBuilder quoted = new StringBuilder("\"");
        for (char each : text.toCharArray()) {
            boolean plain = each >= ' ' && each <= '~' && each != '"' && each != '\\';
            quoted.append(plain ? String.valueOf(each) : String.format("\\u%04x", (int) each));
        }
        return quoted.append('"').toString();
    }

    private Object value(int depth) {
        require(depth <= MAX_DEPTH);
        if (take("{")) {
            Map<String, Object> object = new HashMap<>();
            while (!take("}")) {
                require((object.isEmpty() || take(",")) && take("\""));
                String name = restOfString();
                require(take(":"));
                object.put(name, value(depth + 1));
            }
            return object;
        } else if (take("[")) {
            List<Object> array = new ArrayList<>();
            while (!take("]")) {
                require(array.isEmpty() || take(","));
                array.add(value(depth + 1));
            }
            return array;
        } else if (take("\"")) {
            return restOfString();
        } else if (take("true")) {
            return true;
        } else if (take("false")) {
            return false;
        } else if (take("null")) {
            return null;
        }
        return Double.valueOf(match(NUMBER));
    }

    private String restOfString() {
        StringBuilder string = new StringBuilder();
        for (char each = next(); each != '"'; each = next()) {
            require(each >= ' ');
            string.append(each == '\\' ? escaped(next()) : each);
        }
        require(string.codePoints().noneMatch(each -> Character.getType(each) == Character.SURROGATE));
        return string.toString();
    }

    private char escaped(char letter) {
        if (letter == 'u') {
            return (char) Integer.parseInt(match(FOUR_HEX_DIGITS), 16);
        }
        int index = "\"\\/bfnrt".indexOf(letter);
        require(index >= 0);
        return "\"\\/\b\f\n\r\t".charAt(index);
    }

    private char next() {
        require(position < text.length());
        return text.charAt(position++);
    }

    private String match(Pattern pattern) {
        Matcher matcher = pattern.matcher(text).region(position, text.length());
        require(matcher.lookingAt());
        position = matcher.end();
        return matcher.group();
    }

    private boolean take(String token) {
        skipSpace();
        boolean found = text.startsWith(token, position);
        position += found ? token.length() : 0;
        return found;
    }

    private void skipSpace() {
        while (position < text.length() && " \t\r\n".indexOf(text.charAt(position)) >= 0) {
            position++;
        }
    }

    private static void require(boolean condition) {
        if (!condition) {
            throw new IllegalArgumentException("it is not JSON");
        }
    }
}
