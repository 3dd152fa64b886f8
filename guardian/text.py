"""Text that came from users or from the cluster, made safe to show."""


def printable(text: str) -> str:
    """Spell out control and formatting characters, so that text cannot forge a line or drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
