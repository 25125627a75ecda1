"""Which picture has which label: from class folders, or from a CSV of `path,label`."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from babn_jax.console import say
from babn_jax.data.csv_files import Sheet, name_key, open_sheet
from babn_jax.data.examples import Use
from babn_jax.data.pictures.own_answers import holds_only_answers
from babn_jax.data.pictures.reading import find_pictures
from babn_jax.errors import BabnError, some

SUGGESTED = "suggested_by"
"""The column that marks a list as chosen by a model, and so not a random sample."""

_CHOSEN_BY_A_MODEL = SUGGESTED, "decision"  # `predict` writes its guesses as labels
_GROUP_NAME = re.compile(r"(group|patient|subject|lot)[_-]?(id|no|number)?")
_USES = {
    **dict.fromkeys(("train", "training"), Use.TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), Use.VALIDATION),
    **dict.fromkeys(("test", "testing"), Use.TEST),
}


class Entry(NamedTuple):
    path: Path
    label: str
    use: Use
    group: str = ""


def list_folder(folder: Path) -> list[Entry]:
    places = [path.relative_to(folder).parts for path in find_pictures(folder)]
    # A class may be called "train", but then its pictures lie directly inside.
    parts = {
        place[0]: _USES[word]
        for place in places
        for word in re.findall("[a-z]+", place[0].lower())
        if len(place) > 2 and word in _USES
    }
    others = sorted({place[0] for place in places if len(place) > 1} - set(parts))
    if len(parts) == 1 and others:
        raise BabnError(
            f"In {folder}, '{next(iter(parts))}' may be a class or a part of the data, beside "
            f"{some(others)}. Pass that folder itself, or rename it."
        )
    if len(set(parts.values())) < len(parts):
        raise BabnError(
            f"In {folder}, {some(parts)} may be classes or parts of the data. "
            "Keep one folder each for train, val and test, and rename any class that has such a word."
        )
    depth, entries, unplaced = 1 if parts else 0, [], []
    for place in places:
        if len(place) > depth + 1 and (place[0] in parts or not parts):
            entries.append(
                Entry(folder.joinpath(*place), place[depth].strip(), parts.get(place[0], Use.TRAIN))
            )
        else:
            unplaced.append(Path(*place))
    if not entries:
        raise BabnError(
            f"{folder} has no class folders with pictures, such as {folder / 'good' / '1.jpg'}."
        )
    if unplaced:
        where = "a class folder under train, val or test" if parts else "a class folder"
        say(f"Left out, for not lying in {where}: {some(unplaced)}")
    return entries


def list_csv(path: Path, train_only: bool = False, target: str = "label") -> list[Entry]:
    """Each entry's label is the text in the column `target`."""
    if holds_only_answers(path):
        raise BabnError(f"{path} holds only a model's guesses. Correct its labels first.")
    entries, unlabelled = [], 0
    with open_sheet(path, ["path", target]) as sheet:
        grouping = _group_columns(sheet)
        names = ["path", target, grouping[0] if grouping else "group", "split"]
        places = [sheet.column(name) for name in names]
        marks = [at for name in _CHOSEN_BY_A_MODEL if (at := sheet.column(name)) is not None]
        for row in sheet.rows:
            name, label, group, part = (
                "" if at is None else row.cells[at].strip() for at in places
            )
            if not label:
                unlabelled += 1
                continue
            if not name:
                raise BabnError(f"Line {row.line} of {path} has a {target} but no path.")
            if part and name_key(part) not in _USES:
                raise BabnError(
                    f"Line {row.line} of {path}: the split is '{part}', not train, val or test."
                )
            use = _USES[name_key(part)] if part else Use.TRAIN_ONLY if train_only else Use.TRAIN
            use = Use.TRAIN_ONLY if any(row.cells[at] for at in marks) else use
            entries.append(Entry(_locate(name, path), label, use, name_key(group)))
    if sheet.column("decision") is not None:
        say(f"Every label in {path} counts as checked. Empty those that are still a model's guess.")
    if unlabelled:
        say(f"Left out, for an empty {target}: {unlabelled} rows of {path}")
    if grouping:
        say(
            f"Pictures with the same '{grouping[0]}' stay together: {len({entry.group for entry in entries})} groups"
        )
    unused = [name for at, name in enumerate(sheet.header) if at not in places]
    if unused and not marks:
        advice = "" if grouping else " Name one 'group' if its pictures belong together."
        say(f"Unused columns: {some(unused, 20)}.{advice}")
    return entries


def is_list(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def listed_paths(path: Path) -> Iterator[Path]:
    with open_sheet(path, ["path"]) as sheet:
        place = sheet.column("path") or 0
        yield from (_locate(name, path) for row in sheet.rows if (name := row.cells[place].strip()))


def listed_groups(path: Path) -> dict[Path, str]:
    """The patient or lot of each picture in a list that has such a column."""
    with open_sheet(path, ["path"]) as sheet:
        if not (grouping := _group_columns(sheet)):
            return {}
        name, group = sheet.column("path") or 0, sheet.column(grouping[0]) or 0
        return {
            _locate(row.cells[name].strip(), path).absolute(): row.cells[group]
            for row in sheet.rows
        }


def _group_columns(sheet: Sheet) -> list[str]:
    names = [name for name in sheet.header if _GROUP_NAME.fullmatch(name_key(name))]
    return sorted(names, key=lambda name: name_key(name) != "group")


def _locate(name: str, listing: Path) -> Path:
    """A path counts from the list's folder, or from the working folder, where `predict` wrote it."""
    choices = listing.parent / name, listing.parent / name.replace("\\", "/"), Path(name)
    with contextlib.suppress(OSError):  # a name too long for the system is reported as unreadable
        return next((choice for choice in choices if choice.exists()), choices[0])
    return choices[0]
