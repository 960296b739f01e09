"""A picture inside a web page."""

import base64
import io
from collections.abc import Callable

from matplotlib.figure import Figure


def data_address(draw: Callable[..., object], size: tuple[float, float], dpi: int = 200) -> str:
    """The `src` of an image of so many inches, which holds what `draw` puts on an `ax`."""
    figure, file = Figure(size, dpi=dpi, layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    figure.savefig(file, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
