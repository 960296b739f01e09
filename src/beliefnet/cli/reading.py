"""A file's rows for a model that is trained already: its columns matched, and the others kept as they are."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beliefnet.backends.primitives import Array
from beliefnet.io.alignments import AlignmentSheet
from beliefnet.io.formats import open_sheet
from beliefnet.io.options import Expected, Options
from beliefnet.io.originals import filled, filled_times
from beliefnet.io.roles import Roles
from beliefnet.io.sheet import ReadAs, Sheet, narrowed
from beliefnet.io.writing import Dialect, Holds, as_frame
from beliefnet.tables.labels import describe_unseen, numbers_of
from beliefnet.tables.source import has_name
from beliefnet.tables.text import has_categories
from beliefnet.training.progress import say
from beliefnet.wording import plural

FEWEST_TO_JUDGE = 10  # cells; among fewer, most may be new labels by chance


def lies_outside(key: str, data: Path, sheet: Sheet) -> bool:
    """Whether a target is a file of its own, or another array of the same .npz file."""
    if has_name(key, sheet.names) or key.replace("-", "").replace(",", "").isdecimal():
        return False
    return Path(key).is_file() or data.suffix.lower() == ".npz"


def outside_column(key: str, data: Path, n_rows: int, read_as: ReadAs) -> Array:
    sheet = open_sheet(key, Options()) if Path(key).is_file() else open_sheet(data, Options(part=key))
    values = sheet.columns({0: read_as})[0]
    if sheet.names and len(values) == n_rows - 1:  # what looked like a name is the first label
        values = open_sheet(key, Options(header=False)).columns({0: read_as})[0]
    if sheet.width != 1 or len(values) != n_rows:
        raise ValueError(
            f"The target {key} must be one column of {plural(n_rows, 'row')}, not {sheet.width} of {len(values):,}."
        )
    return values


class MatchedFile:
    """A file whose columns are matched to a model's `roles`, `labels` and column `names`.

    `inputs` is what the model's methods take. `holds` tells of the output, if the file's rows are to go to one.
    """

    def __init__(
        self,
        data: Path,
        reading: Mapping[str, Any],
        roles: Roles,
        labels: Mapping[int, list[Any]],
        names: Sequence[Any] | None,
        holds: Holds | None = None,
    ) -> None:
        self.data, self.roles, self.holds = data, roles, holds
        known = {str(label) for column_labels in labels.values() for label in column_labels}
        expected = Expected(roles.names or (), known, set(map(len, roles.forms())), roles.decimal)
        reading = {**reading, "missing": [*reading.get("missing", ()), *roles.missing]}
        self.sheet = sheet = open_sheet(data, Options(**reading, expected=expected, keeps_empty_rows=bool(holds)))
        if isinstance(sheet, AlignmentSheet):
            sheet.check_fits_the_model()
        found = roles.find(sheet)
        self.places = [found[column] for column in roles.inputs]
        self.target_places = [found[column] for column in roles.targets if column in found]
        read_as: dict[int, ReadAs] = dict.fromkeys(range(sheet.width), "verbatim")
        read_as |= {place: "labels" if position in labels else "numbers" for position, place in enumerate(self.places)}
        self.times = {found[column]: spelling for column, spelling in roles.times.items()}
        read_as |= dict.fromkeys(self.times, "labels")
        self.columns = sheet.columns(read_as, {self.places[position]: known for position, known in labels.items()})
        self.columns |= {j: sheet.times(j, self.columns[j], spelling) for j, spelling in self.times.items()}
        for position, column_labels in labels.items():
            title, place = f"Column {sheet.name(self.places[position])!r}", self.places[position]
            self.columns[place] = _as_known(self.columns[place], column_labels, title, least=FEWEST_TO_JUDGE)
        for column, unit in roles.units.items():
            if column in found and sheet.units.get(found[column], "") not in ("", unit):
                now = sheet.units[found[column]]
                raise ValueError(f"Column {roles.name(column)!r} is in {now!r}, but was in {unit!r} in training.")
        table = sheet.table(self.columns, self.places, names)
        self.inputs = table if names else np.asanyarray(table)
        say("\n".join(dict.fromkeys(sheet.omissions + sheet.notes)))
        if sheet.is_empty_row is not None and sheet.is_empty_row.any():
            say(f"Rows without any value are kept: {sheet.is_empty_row.sum():,}.")

    def beside_identifiers(self, result: Any) -> tuple[pd.DataFrame, Dialect]:
        """Put the columns that the model does not know in front of a result."""
        frame, used = as_frame(result).reset_index(drop=True), {*self.places, *self.target_places}
        others = [place for place in range(self.sheet.width) if place not in used]
        if not others:
            return frame, Dialect()
        names = [self.sheet.name(place) for place in others]
        names = [f"{name} (input)" if isinstance(name, str) and name in frame.columns else name for name in names]
        carried = self.sheet.table(self._originals(others), others, names)
        return pd.concat([carried, frame], axis=1), self._dialect(others)

    def in_place_of_inputs(self, result: Any) -> tuple[pd.DataFrame, Dialect]:
        """Give the file's columns in their order, with a result in place of the model's columns."""
        columns = self._originals(sorted(set(range(self.sheet.width)) - set(self.places)))
        return self._whole_table(columns | self._by_place(result)), self._dialect(
            [j if j in columns else -1 for j in range(self.sheet.width)]
        )

    def with_fills(self, results: Sequence[Any]) -> tuple[list[pd.DataFrame], Dialect]:
        """For each result of `impute`, give the file's cells with only the missing ones changed."""
        sheet = self.sheet
        # Numbers that a text file wrote are numbers again in a format that has them, unless a unit would be lost.
        parsed = {
            place
            for place in set(self.places) - self.times.keys()
            if self.holds == "numbers" or sheet.is_array or (self.holds == "types" and self._is_parsed_number(place))
        }
        originals, tables = self._originals([place for place in range(sheet.width) if place not in parsed]), []
        for result in results:
            columns: dict[int, Any] = dict(originals)
            for place, fills in self._by_place(result).items():
                if place in self.times:
                    times = as_frame(result).iloc[:, self.places.index(place)]
                    columns[place] = filled_times(originals[place], self.columns[place], times, self.times[place])
                    continue
                if place in parsed:
                    fills = fills if sheet.is_array or self.holds == "numbers" else narrowed(fills)
                    is_truth = self.holds == "types" and place in sheet.truths and np.isin(fills, (0, 1)).all()
                    columns[place] = fills.astype(bool) if is_truth else fills
                    continue
                if place in sheet.placeholders:
                    fills = np.where(originals[place] == sheet.placeholders[place], np.nan, fills)
                mark = sheet.marks.get(place, sheet.decimal)
                columns[place] = filled(originals[place], self.columns[place], fills, mark)
            tables.append(self._whole_table(columns))
        # Among commas, 1.200 would be read as a fraction.
        separator = ";" if sheet.decimal == "," and sheet.separator != "," else ","
        return tables, Dialect(separator, sheet.arrow_types, sheet.unnamed)

    def _is_parsed_number(self, place: int) -> bool:
        sheet = self.sheet
        if sheet.is_typed or sheet.options.is_workbook or sheet.units.get(place) or place in sheet.placeholders:
            return False
        return self.columns[place].dtype != object and not np.any(np.abs(self.columns[place]) >= 2**53)

    def _originals(self, places: Sequence[int]) -> dict[int, Any]:
        columns = self.sheet.originals(places, as_text=self.holds == "text") if places else {}
        # The writer would spell truths as 1 and 0.
        keeps_truths = self.holds == "text" and self.sheet.is_typed
        return {j: x.astype(object) if keeps_truths and x.dtype.kind == "b" else x for j, x in columns.items()}

    def _dialect(self, places: Sequence[int]) -> Dialect:
        """For an output whose first columns are those at these places in the file, or -1 where they are new."""
        types = self.sheet.arrow_types
        return Dialect(",", {j: types[place] for j, place in enumerate(places) if place in types}, self.sheet.unnamed)

    def _by_place(self, result: Any) -> dict[int, Any]:
        return dict(zip(self.places, (column.to_numpy() for _, column in as_frame(result).items()), strict=True))

    def _whole_table(self, columns: Mapping[int, Any]) -> pd.DataFrame:
        everything = range(self.sheet.width)
        return self.sheet.table(columns, everything, [self.sheet.name(place) for place in everything])

    def answers(self, keys: Sequence[str], classes: Any) -> pd.DataFrame:
        """Read the true values of the targets, which may be missing. A regressor has no `classes`."""
        classes = [None] * max(len(keys), len(self.roles.targets), 1) if classes is None else classes
        classes, sheet = classes if isinstance(classes, list) else [classes], self.sheet
        if len(keys or self.target_places) != len(classes):
            raise ValueError(f"{sheet.title} lacks the right answers. Say where they are with --target.")
        places = [key if lies_outside(key, self.data, sheet) else sheet.position(key) for key in keys]
        targets: list[tuple[Any, Any]] = list(zip(places or self.target_places, classes, strict=True))
        inside = {place: known for place, known in targets if isinstance(place, int)}
        read_as = {place: _read_as(known) for place, known in inside.items()}
        labels = {place: known.tolist() for place, known in inside.items() if known is not None}
        columns, answers, n_rows = sheet.columns(read_as, labels) if inside else {}, [], len(self.inputs)
        for place, known in targets:
            values = columns[place] if place in inside else outside_column(place, self.data, n_rows, _read_as(known))
            answers.append(values if known is None else _as_known(values, known.tolist(), "The target", least=1))
        return pd.DataFrame(dict(enumerate(answers)))


def _read_as(classes: Array | None) -> ReadAs:
    return "numbers" if classes is None or classes.dtype.kind in "biuf" else "labels"


def _as_known(values: Array, known: list[Any], title: str, *, least: int) -> Array:
    """Each label in the model's own spelling. If most are new to it, the two files must spell them differently."""
    if has_categories(values, known):
        return values
    codes, found = pd.factorize(values)
    numbers = np.array(numbers_of(found.tolist(), known, learn=False), int)
    n_new, n_present = np.bincount(codes[codes >= 0], minlength=len(found))[numbers < 0].sum(), np.sum(codes >= 0)
    if n_new:
        mismatch = describe_unseen(title, found[numbers < 0].tolist(), n_new, n_present, known)
        if 2 * n_new > n_present >= least:
            raise ValueError(f"{mismatch} The labels do not match: spell them as in the training file.")
        say(f"warning: {mismatch}")
    spelled = [known[number] if number >= 0 else label for number, label in zip(numbers, found.tolist(), strict=True)]
    return np.array([*spelled, None], object)[codes]
