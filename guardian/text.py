"""Text that came from users or from the cluster, made safe to show."""


def printable(text: str) -> str:
    """Escape control and formatting characters, so that text cannot fake a log line or control a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
