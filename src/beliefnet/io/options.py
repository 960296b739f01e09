"""What a reader is told about a file, beyond its contents."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class Expected(NamedTuple):
    """What a trained model looks for, which helps where a file has few rows."""

    names: Sequence[Any] = ()
    labels: Collection[str] = ()
    widths: Collection[int] = ()
    decimal: str | None = None


@dataclass(frozen=True)
class Options:
    """These settle a file's doubts. None leaves it to the file."""

    part: str | None = None  # an array of an .npz file, or a sheet of a workbook
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    missing: Sequence[str] = ()  # beside the usual words for a missing value
    alphabet: str | None = None  # of an alignment
    expected: Expected = Expected()  # noqa: RUF009
    keeps_empty_rows: bool = False
    are_flags: bool = True  # whether the user gave them to a command, and not to `read_table`
    is_workbook: bool = False
    is_named_csv: bool = False

    def spell(self, name: str, value: Any = None) -> str:
        """Write an option as the user would give it, for a message."""
        if not self.are_flags:
            name = "part" if name in ("array", "sheet") else name
            return f"the argument {name}" if value is None else f"{name}={value!r}"
        return f"--no-{name}" if value is False else f"--{name} {value}" if isinstance(value, str) else f"--{name}"

    @property
    def header_cure(self) -> str:
        return f"Give {self.spell('header', True)} or {self.spell('header', False)}."
