"""The commands for a model of an alignment."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beliefnet import sequences
from beliefnet.cli.output import check_output, opened
from beliefnet.cli.reading import MatchedFile
from beliefnet.cli.using import Job
from beliefnet.io.alignments import AlignmentSheet
from beliefnet.io.alphabets import GAP
from beliefnet.sequences.sites import site_letters
from beliefnet.training.progress import say

PICTURES = ".png", ".svg", ".pdf"


def contacts(job: Job, separation: int, picture: Path | None) -> None:
    model = _load(job, picture)
    rows = job.read(model, returns_rows=False)
    scores, residues = sequences.contacts(model, rows.inputs), _residues(rows, 0)
    places = np.array(rows.roles.inputs)  # sites that fit was told to drop still count toward a separation
    first, second = np.nonzero(places - places[:, None] >= separation)
    numbers = _site_numbers(rows)
    table = {"site_1": numbers[first], "site_2": numbers[second], "score": scores[first, second]}
    if residues is not None:
        table |= {"residue_1": residues[first], "residue_2": residues[second]}
    job.write(pd.DataFrame(table).sort_values("score", ascending=False, kind="stable"))
    if picture:
        from beliefnet import plots

        _save(picture, (7, 6), partial(plots.contact_map, scores, separation=separation))


def mutations(job: Job, name: str | None, picture: Path | None) -> None:
    model = _load(job, picture)
    rows = job.read(model, returns_rows=False)
    row = _row_named(rows, name)
    sequence = pd.DataFrame(rows.inputs).iloc[row]
    effects, residues = sequences.mutation_effects(model, sequence), _residues(rows, row)
    originals, letters = sequence.to_numpy(object), effects.columns.to_numpy(object)
    is_residue = pd.notna(originals) & (originals != GAP)
    is_change = (letters != np.where(is_residue, originals, GAP)[:, None]) & (letters != GAP) & is_residue[:, None]
    sites, picks = np.nonzero(is_change & effects.notna().to_numpy())
    table = {"site": _site_numbers(rows)[sites], "from": originals[sites], "to": letters[picks]}
    if residues is not None:
        table = {"mutant": residues[sites] + letters[picks]} | table
    job.write(pd.DataFrame(table | {"effect": effects.to_numpy()[sites, picks]}))
    if picture:
        from beliefnet import plots

        _save(picture, (min(4 + len(effects) / 12, 18), 4.2), partial(plots.mutation_map, effects))


def logos(job: Job, n_units: int) -> None:
    from beliefnet import plots

    assert job.output is not None
    model = _load(job, job.output)
    _save(job.output, (11, 0.4 + 1.3 * min(n_units, len(model.biases_[1]))), partial(plots.logos, model, units=n_units))


def _load(job: Job, picture: Path | None) -> Any:
    if picture:
        if picture.suffix.lower() not in PICTURES:
            raise ValueError(f"A picture's name must end in {', '.join(PICTURES)}, unlike {picture}.")
        check_output(picture, job.model_path, job.data)
        import matplotlib  # noqa: F401  (its absence should show before the work, not after)
    site_letters(model := job.load("fit"))  # for its errors about a model of another kind
    return model


def _site_numbers(rows: MatchedFile) -> Any:
    """From 1, as in the names of an alignment's columns."""
    return np.array(rows.places) if isinstance(rows.sheet, AlignmentSheet) else 1 + np.arange(len(rows.places))


def _residues(rows: MatchedFile, row: int) -> Any:
    """Such as V29, for each site; None where that sequence has a gap."""
    if not isinstance(sheet := rows.sheet, AlignmentSheet):
        return None
    numbers, letters = sheet.residue_numbers(row), sheet.cells.iloc[row].fillna("X").to_numpy()
    return np.array([None if letters[j] == GAP else f"{letters[j]}{numbers[j - 1]}" for j in rows.places], object)


def _row_named(rows: MatchedFile, name: str | None) -> int:
    """By its whole name, its first word, or that without the span of its residues."""
    names = rows.sheet.records.names if isinstance(rows.sheet, AlignmentSheet) else []
    if name is None:
        say(f"The mutations are those of the first sequence{f', {names[0]!r:.80}' if names else ''} (see --sequence).")
        return 0
    words = ["".join(each.split()[:1]) for each in names]
    for spellings in names, words, [word.rpartition("/")[0] for word in words]:
        if spellings.count(name) > 1 and spellings is not names:
            raise ValueError(
                f"Several sequences begin with {name!r}, such as {names[spellings.index(name)]!r}. Give all of it."
            )
        if name in spellings:
            return spellings.index(name)
    raise ValueError(
        f"{rows.sheet.title} has no sequence named {name!r}." + f" Its first is {names[:1]!r:.80}." * bool(names)
    )


def _save(path: Path, size: tuple[float, float], draw: Callable[..., object]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(size, dpi=160, layout="constrained")
    draw(ax=figure.subplots())
    with opened(path) as file:
        figure.savefig(file, format=path.suffix.lower()[1:])
