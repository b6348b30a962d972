"""How figures look. A method has the same colour in every figure of every report."""

import zlib
from typing import Any

# From Okabe and Ito's and Paul Tol's palettes for colour-blind readers.
_COLOURS = {
    "vh-cbm-active": "#0072B2",
    "vh-cbm-random": "#56B4E9",
    "vh-cbm-plus": "#009E73",
    "lp-budget": "#E69F00",
    "lp-all": "#D55E00",
    "cbm-budget": "#CC79A7",
    "cbm-full": "#882255",
    "zero-shot": "#000000",
    "labo": "#999933",
    "lf-cbm": "#332288",
    "vlg-cbm": "#AA4499",
    "prior": "#999999",
}
_FOR_PLUGINS = ("#117733", "#661100", "#44AA99", "#CC6677", "#6699CC", "#DDCC77")
_MARKERS = "os^vDP<>Xph*"

RC: Any = {
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
}


def look(method: str) -> dict[str, Any]:
    """Colour and marker. A calibrated row has its base's, with the marker hollow."""
    base = method.removesuffix("+cal")
    place = list(_COLOURS).index(base) if base in _COLOURS else zlib.crc32(base.encode())
    colour = _COLOURS.get(base, _FOR_PLUGINS[place % len(_FOR_PLUGINS)])
    fill = colour if base == method else "white"
    return {"color": colour, "marker": _MARKERS[place % len(_MARKERS)], "markerfacecolor": fill}
