"""Which images an evaluation uses."""

from pathlib import Path
from typing import Any

import numpy as np

from babn_jax.data.examples import TEST, Dataset, Examples, match_classes
from babn_jax.data.pictures.reading import PictureFiles, find_pictures
from babn_jax.data.sources import absolute, is_picture_source, read_images
from babn_jax.data.splits import split
from babn_jax.errors import BabnError
from babn_jax.runs.folder import read_seen
from babn_jax.tasks.classification.classifier import Classifier


def evaluation_examples(
    run: Classifier, workdir: Path, source: str | None
) -> tuple[Examples, list[str]]:
    """Return the test part of the source, numbered by the run's classes, and notes for the reader.

    Pictures with no test part are all used, unless they are the run's own: then its held-out ones are.
    """
    own = source is None or absolute(source) in run.config.data.sources
    data = run.config.data if own else run.config.replace({"data.sources": source}).data
    dataset = read_images(data, for_training=own)  # which leaves out the classes that training did
    examples, notes = dataset.examples, []
    if TEST in dataset.roles:
        examples = examples.take(np.flatnonzero(dataset.roles == TEST))
    elif own:
        examples = _held_out(run, workdir, dataset)
        notes.append(
            "The data has no test part, so these scores come from the images held out for the error bound."
        )
    if not len(examples):
        raise BabnError(
            "The run's data has no test part and nothing held out. Pass --data with labelled test images."
        )
    if examples.digests is not None and (
        leaked := len(_among(examples, read_seen(workdir, "train", "inherited")))
    ):
        notes.append(
            f"{leaked} of these {len(examples)} pictures were trained on, so the scores flatter the model."
        )
    if run.settings.matches_by_order(dataset.class_names):
        return examples, [
            *notes,
            "The model's classes have no names, so they are matched by their order.",
        ]
    return match_classes(examples, dataset.class_names, run.class_names), notes


def unlabelled_images(run: Classifier, source: str) -> Any:
    """Any folder of pictures, or the test part of another source."""
    path = Path(absolute(source))
    if is_picture_source(source) and path.is_dir():
        if not (paths := list(find_pictures(path))):
            raise BabnError(f"{source} holds no pictures.")
        return PictureFiles(np.array(paths), run.config.data)
    examples, roles, *_ = read_images(
        run.config.replace({"data.sources": source}).data, for_training=False
    )
    return examples.inputs[np.flatnonzero(roles == TEST)] if TEST in roles else examples.inputs


def _held_out(run: Classifier, workdir: Path, dataset: Dataset) -> Examples:
    if dataset.examples.digests is not None:
        return _among(dataset.examples, read_seen(workdir, "certification", "test"))
    splits = split(dataset, run.config.data, run.config.seed)
    return splits.test if len(splits.test) else splits.certification


def _among(examples: Examples, digests: set[str]) -> Examples:
    assert examples.digests is not None
    return examples.take(
        np.flatnonzero([digest.decode() in digests for digest in examples.digests])
    )
