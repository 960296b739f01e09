"""One self-contained HTML page about a model."""

from beliefnet.report.page import as_html

__all__ = ["as_html"]
