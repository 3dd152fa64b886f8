"""The colours of `top`. Charts and verdicts use the eight ANSI colour names, which `ANSI` defines."""

from rich.terminal_theme import TerminalTheme
from textual.theme import Theme

ANSI = TerminalTheme(
    (18, 21, 27),
    (214, 219, 228),
    [
        (18, 21, 27),
        (244, 104, 110),
        (126, 206, 132),
        (235, 190, 96),
        (102, 156, 245),
        (194, 140, 240),
        (84, 200, 214),
        (170, 177, 190),
    ],
)

THEME = Theme(
    name="guardian",
    primary="#3f6fc4",
    accent="#54c8d6",
    foreground="#d6dbe4",
    background="#12151b",
    surface="#1a1f28",
    panel="#232a36",
    variables={"footer-key-foreground": "#54c8d6"},
)
