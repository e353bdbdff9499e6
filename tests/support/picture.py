"""Draws a captured terminal screen, cell by cell."""

import functools

from PIL import Image, ImageColor, ImageDraw, ImageFont
from rich.ansi import AnsiDecoder
from rich.cells import cell_len
from rich.console import Console

SIZE, CELL_WIDTH, CELL_HEIGHT, MARGIN = 25, 15, 33, 30
# Each theme has a background, a foreground and the eight basic colours.
DARK = "#16181d", "#dde1e8", ("#16181d", "#f0767f", "#8fcf82", "#e5c07b", "#6cb2f5", "#c98be6", "#5cc6d0", "#dde1e8")
LIGHT = "#ffffff", "#24292f", ("#24292f", "#cf222e", "#1a7f37", "#9a6700", "#0969da", "#8250df", "#1b7c83", "#d0d7de")


@functools.cache
def _font(bold, italic, braille):
    slant = "-" * bool(bold or italic) + "Bold" * bool(bold) + "Oblique" * bool(italic)
    return ImageFont.truetype("DejaVuSans.ttf" if braille else f"DejaVuSansMono{slant}.ttf", SIZE)


def _rgb(colour, basic, default):
    if colour is None or colour.is_default:
        return ImageColor.getrgb(default)
    if colour.number is not None and colour.number < 16:
        return ImageColor.getrgb(basic[colour.number % 8])
    return tuple(colour.get_truecolor())


def draw_screen(captured, columns, cursor, theme=DARK):
    background, foreground, basic = theme
    lines, console = list(AnsiDecoder().decode(captured.removesuffix("\n"))), Console()
    picture = Image.new("RGB", (columns * CELL_WIDTH + 2 * MARGIN, len(lines) * CELL_HEIGHT + 2 * MARGIN), background)
    pen = ImageDraw.Draw(picture)
    for row, line in enumerate(lines):
        column, top = 0, MARGIN + row * CELL_HEIGHT
        for offset, character in enumerate(line.plain.ljust(columns)):
            style, left = line.get_style_at_offset(console, offset), MARGIN + column * CELL_WIDTH
            colour, behind = _rgb(style.color, basic, foreground), _rgb(style.bgcolor, basic, background)
            if style.dim:
                colour = tuple((front * 6 + back * 4) // 10 for front, back in zip(colour, behind, strict=True))
            if style.reverse or (column, row) == cursor:
                colour, behind = behind, colour
            pen.rectangle((left, top, left + CELL_WIDTH * cell_len(character), top + CELL_HEIGHT - 1), behind)
            font = _font(style.bold, style.italic, "\u2800" <= character <= "\u28ff")
            pen.text((left, top + 1), character, colour, font)
            for height in [0.5] * bool(style.strike) + [0.85] * bool(style.underline):
                pen.line((left, top + CELL_HEIGHT * height, left + CELL_WIDTH, top + CELL_HEIGHT * height), colour)
            column += cell_len(character)
    return picture
