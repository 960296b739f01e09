"""Apart, so that the lower layers need not import the package that imports them."""

__version__ = "0.4.0"
