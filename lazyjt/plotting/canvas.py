"""Figures that need no pyplot, and text that stays text."""

from io import BytesIO
from typing import Any

from lazyjt.errors import ResourceError

try:
    from matplotlib.figure import Figure
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("Plots need matplotlib: pip install matplotlib", name=error.name) from error

BLUE, ORANGE, GREY, INK = "#2b6cb0", "#dd6b20", "#b4bcc6", "#1a202c"
PALE_BLUE, PALE_ORANGE = "#e6effa", "#fde3cd"
FONT_SIZE = 8
# Without these, matplotlib would typeset what stands between two dollar signs.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False, "fontsize": FONT_SIZE, "color": INK}
SMALL: dict[str, Any] = PLAIN | {"fontsize": FONT_SIZE - 1}
MOST_ITEMS = 1200
_LONGEST_SIDE, _LARGEST_AREA = 600, 15_000  # in inches


class Picture(Figure):
    """A figure that shows itself in a notebook, whether or not pyplot has been set up."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def require_few(count: int, what: str, advice: str, most: int = MOST_ITEMS) -> None:
    """Refuse a picture that nobody could read, before any work is done."""
    if count > most:
        raise ResourceError(f"A picture holds {most:,} {what} at most; got {count:,}. {advice}")


def require_room(width: float, height: float, advice: str) -> None:
    """Refuse a picture of too many inches."""
    if max(width, height) > _LONGEST_SIDE or width * height > _LARGEST_AREA:
        raise ResourceError(f"The picture would be at least {width:,.0f} by {height:,.0f} inches. {advice}")


def new_picture(width: float, height: float, advice: str) -> Picture:
    """A blank figure of that many inches."""
    require_room(width, height, advice)
    picture = Picture(figsize=(width, height))
    picture.set_layout_engine("none")  # whatever the user's rcParams say, everything is placed by hand
    return picture


def caption(name: object, most: int) -> str:
    """A name on one line. A long one loses its middle, since names tend to differ at the ends.

    >>> caption("temperature_of_boiler_12", 12)
    'temper…er_12'
    """
    text = "".join(character if character.isprintable() else " " for character in str(name))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"
