"""A picture inside a web page."""

import base64
import io
from collections.abc import Callable

from matplotlib.figure import Figure

DOTS = 200  # to the inch


def data_address(draw: Callable[..., object], size: tuple[float, float], *, has_axes: bool = True) -> str:
    """The `src` of an image of so many inches, which holds what `draw` puts on an `ax`.

    Making room for the labels of axes takes as long as drawing.
    """
    figure, file = Figure(size, dpi=DOTS, layout="constrained" if has_axes else None), io.BytesIO()
    draw(ax=figure.subplots() if has_axes else figure.add_axes((0.02, 0.03, 0.96, 0.94)))
    figure.savefig(file, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
