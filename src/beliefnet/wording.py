"""Numbers in messages."""


def plural(number: int, one: str, many: str | None = None) -> str:
    """Such as "1 row" and "1,200 rows". Give `many` where it is not `one` and an s: "row has", "rows have"."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def rounded(number: float, digits: int = 5) -> str:
    """To that many significant digits, such as "0.12346" and "123,460"."""
    return f"{float(f'{number:.{digits}g}'):,.12g}"
