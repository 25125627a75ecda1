"""Answering for new pictures, one CSV row each, in memory that does not grow with their number."""

import collections
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from babn_jax.console import progress, say
from babn_jax.data import csv_files
from babn_jax.data.pictures.lists import is_list, listed_paths
from babn_jax.data.pictures.own_answers import remember_answers
from babn_jax.data.pictures.reading import (
    UnreadablePicture,
    find_pictures,
    in_parallel,
    open_picture,
    read_picture,
    seen_box,
)
from babn_jax.errors import BabnError
from babn_jax.files import replacing
from babn_jax.report.overlays import overlay
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.contract import PredictRequest
from babn_jax.trust.error_bound import Bound
from babn_jax.trust.gates import describe_bound
from babn_jax.uncertainty.branches import BRANCH_NAMES
from babn_jax.uncertainty.prediction import Prediction

_NUMBERS = "confidence", "entropy", "aleatoric", "epistemic"
ANSWER_COLUMNS = "label", *_NUMBERS, "branch", "decision", "reason"
_MAX_OVERLAY_SIDE = 1024


class AnsweredFiles(NamedTuple):
    paths: Sequence[Path]
    images: list[np.ndarray | UnreadablePicture]
    prediction: Prediction | None  # for those that were readable


def predict_pictures(run: Classifier, request: PredictRequest) -> int:
    """Write the decisions, and return how many files were unreadable."""
    inputs, out, maps, batch_size, max_error = request
    bound = run.gates.bound(run.config.predict.max_error if max_error is None else max_error)
    if maps and not run.config.model.attention:
        raise BabnError("This model has no attention branch, so it draws no maps.")
    if maps and any(path.resolve() == maps.resolve() for path in inputs):
        raise BabnError("--maps must not be an input folder, or its overlays would become inputs.")
    paths, counts = collect_pictures(inputs, skip=maps), collections.Counter[str]()
    with csv_files.write_sheet(out, ["path", *ANSWER_COLUMNS]) as add:
        for batch, images, prediction in answer_files(run, paths, batch_size):
            rows = iter(answer_rows(run, prediction, bound) if prediction else ())
            for path, image in zip(batch, images, strict=True):
                if isinstance(image, UnreadablePicture):
                    no_answer = [""] * ANSWER_COLUMNS.index("decision")
                    add([str(path), *no_answer, "review", f"unreadable: {image.cause}"])
                    counts["unreadable"] += 1
                else:
                    *answer, reason = next(rows)
                    add([str(path), *answer, reason])
                    counts[reason or "accepted"] += 1
            if maps and prediction and prediction.attention_map is not None:
                readable = [
                    path
                    for path, image in zip(batch, images, strict=True)
                    if isinstance(image, np.ndarray)
                ]
                in_parallel(
                    lambda pair: _save_overlay(run, *pair, maps),
                    zip(readable, prediction.attention_map, strict=True),
                )
    remember_answers(out)
    for note in (*run.notes, describe_bound(bound, run.config.data.certification)):
        say(note)
    say(
        f"Wrote {len(paths)} rows to {out}: "
        + ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
    )
    return counts["unreadable"]


def collect_pictures(inputs: Sequence[Path], skip: Path | None = None) -> list[str]:
    """Expand folders and CSV lists. A file that is named outright is taken whatever its suffix."""
    found: list[str] = []
    for path in inputs:
        if not path.exists():
            raise BabnError(f"{path} does not exist.")
        if path.is_dir():
            found += map(str, find_pictures(path, skip))
        else:
            found += map(str, listed_paths(path) if is_list(path) else [path])
    if not found:
        raise BabnError(
            f"There are no JPEG, PNG, TIFF, BMP or WebP pictures in {', '.join(map(str, inputs))}."
        )
    return found


def answer_files(
    run: Classifier, paths: Sequence[str], batch_size: int | None = None
) -> Iterator[AnsweredFiles]:
    def read(path: Path) -> np.ndarray | UnreadablePicture:
        try:
            return read_picture(path, run.config.data)
        except UnreadablePicture as problem:
            return problem.with_traceback(None)

    size = batch_size or run.batch_size(run.predictor(run.config.predict.samples))
    with progress("Predicting", len(paths)) as show:
        for start in range(0, len(paths), size):
            batch = [Path(path) for path in paths[start : start + size]]
            images = in_parallel(read, batch)
            readable = [image for image in images if isinstance(image, np.ndarray)]
            yield AnsweredFiles(
                batch, images, run.predict(np.stack(readable)) if readable else None
            )
            show(start + len(batch))


def answer_rows(run: Classifier, prediction: Prediction, bound: Bound) -> Iterator[list[str]]:
    numbers = np.stack([getattr(prediction, name) for name in _NUMBERS], axis=1)
    reasons = run.gates.reasons(prediction, bound)
    for label, values, branch, reason in zip(
        prediction.label, numbers, prediction.branch, reasons, strict=True
    ):
        decision = "review" if reason else "accept"
        yield [
            run.class_names[label],
            *(f"{abs(value):.6f}" for value in values),
            BRANCH_NAMES[branch],
            decision,
            str(reason),
        ]


def overlay_name(path: Path) -> str:
    """The picture's folder and name, for a person to read, and a digest that makes it unique."""
    whole = path.absolute()
    readable = (
        f"{whole.parent.name}_{whole.name}".lstrip("._")
        .encode(errors="ignore")[-200:]
        .decode(errors="ignore")
    )
    return f"{readable}.{hashlib.sha256(bytes(whole)).hexdigest()[:12]}.png"


def _save_overlay(run: Classifier, path: Path, attention_map: np.ndarray, folder: Path) -> None:
    picture = open_picture(path, _MAX_OVERLAY_SIDE // 2)
    picture.thumbnail((_MAX_OVERLAY_SIDE, _MAX_OVERLAY_SIDE))
    with replacing(folder / overlay_name(path)) as file:
        overlay(picture, attention_map, seen_box(picture.size, run.config.data.crop)).save(
            file, "PNG", compress_level=1
        )
