"""From a config to encoded, split regression data."""

import dataclasses
from pathlib import Path

import numpy as np

from babn_jax.config import Config
from babn_jax.data.examples import Dataset, Examples, Use
from babn_jax.data.named import embedded
from babn_jax.data.splits import Splits, split
from babn_jax.data.tables.columns import read_training_table
from babn_jax.data.tables.encoding import Columns, Encoding, fit_column
from babn_jax.errors import BabnError


def read_regression(config: Config) -> tuple[Encoding, Splits]:
    if len(config.data.sources) > 1:
        raise BabnError("Regression takes one table as its data.")
    if not config.data.sources:
        raise BabnError("This config names no table. Pass --data TABLE.csv.")
    (source,) = config.data.sources
    if source == "gap":
        examples, uses, *_ = embedded.gap(config.data.gap_points, config.seed)
        return encode_and_split(
            {"x": np.ravel(examples.inputs)}, "y", examples.targets, uses == Use.TEST, config
        )
    if config.data.target is None:
        raise BabnError("A table needs --target COLUMN.")
    columns, name, targets = read_training_table(Path(source), config.data.target)
    return encode_and_split(columns, name, targets, np.zeros(len(targets), bool), config)


def encode_and_split(
    columns: Columns, target: str, targets: np.ndarray, is_test: np.ndarray, config: Config
) -> tuple[Encoding, Splits]:
    """Split the rows, and scale them by the training rows alone. Targets keep their units."""
    rows = Examples(np.arange(len(targets)), targets)
    splits = split(Dataset(rows, np.where(is_test, Use.TEST, Use.TRAIN)), config.data, config.seed)
    trained = np.asarray(splits.train.inputs)
    encoding = Encoding(
        features=tuple(fit_column(name, values[trained]) for name, values in columns.items()),
        target=fit_column(target, targets[trained], is_target=True),
    )
    inputs = encoding.encode(columns)
    return encoding, Splits(
        *(dataclasses.replace(part, inputs=inputs[part.inputs]) for part in splits)
    )
