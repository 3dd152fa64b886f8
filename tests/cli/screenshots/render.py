"""Draws a captured terminal as an image. Blocks and braille dots are drawn as shapes, without the font."""

from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont
from rich.console import Console
from rich.text import Text

from guardian.cli.top.theme import ANSI

WIDTH, HEIGHT, MARGIN = 16, 32, 20

_FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
_DOTS = (0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)  # Column and row of each braille bit.


def to_image(capture, size):
    columns, rows = size
    image = Image.new(
        "RGB", (columns * WIDTH + 2 * MARGIN, rows * HEIGHT + 2 * MARGIN), ANSI.background_color
    )
    canvas = ImageDraw.Draw(image)
    fonts = [ImageFont.truetype(_FONTS / f"DejaVuSansMono{weight}.ttf", 26.6) for weight in ("", "-Bold")]
    console = Console()
    cells = [
        (MARGIN + column * WIDTH, MARGIN + row * HEIGHT, char, line.get_style_at_offset(console, column))
        for row, line in enumerate(Text.from_ansi(capture).split("\n", allow_blank=True))
        for column, char in enumerate(line.plain)
    ]
    for x, y, _, style in cells:
        canvas.rectangle((x, y, x + WIDTH - 1, y + HEIGHT - 1), _colours(style)[1])
    for x, y, char, style in cells:
        foreground = _colours(style)[0]
        if "▁" <= char <= "█":
            top = y + HEIGHT - (ord(char) - ord("▁") + 1) * HEIGHT // 8
            canvas.rectangle((x, top, x + WIDTH - 1, y + HEIGHT - 1), foreground)
        elif "⠀" <= char <= "⣿":
            for bit, (column, row) in enumerate(_DOTS):
                if ord(char) >> bit & 1:
                    left, top = x + 1 + 8 * column, y + 1 + 8 * row
                    canvas.ellipse((left, top, left + 5, top + 5), foreground)
        else:
            rule = "─" <= char <= "╿"
            canvas.text((x, y + 25), char, foreground, fonts[bool(style.bold) and not rule], "ls")
    return image


def _colours(style):
    foreground = style.color.get_truecolor(ANSI) if style.color else ANSI.foreground_color
    background = (
        style.bgcolor.get_truecolor(ANSI, foreground=False) if style.bgcolor else ANSI.background_color
    )
    if style.dim:
        foreground = tuple(
            round(0.55 * one + 0.45 * other) for one, other in zip(foreground, background, strict=True)
        )
    return (tuple(background), tuple(foreground)) if style.reverse else (tuple(foreground), tuple(background))
