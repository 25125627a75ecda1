"""How a table's columns become the network's inputs, and its outputs the target's units."""

from collections.abc import Mapping

import numpy as np

from babn_jax.config import Section
from babn_jax.data.csv_files import name_key

Columns = Mapping[str, np.ndarray]
"""Numbers as float64 with NaN where missing; categories as `name_key` strings."""

_FARTHEST = 1e4  # deviations; beyond it float32 could overflow inside the network


class Column(Section):
    name: str
    mean: float = 0.0
    scale: float = 1.0
    has_gaps: bool = False  # whether training saw empty cells, and so learned what they mean
    categories: tuple[str, ...] | None = None

    @property
    def width(self) -> int:
        return 1 + self.has_gaps if self.categories is None else len(self.categories)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """An empty cell counts as the mean, and an unseen category as none of the known ones."""
        if self.categories is not None:
            return values[:, None] == np.array(self.categories)[None]
        standard = np.nan_to_num((values - self.mean) / self.scale).clip(-_FARTHEST, _FARTHEST)
        return np.stack([standard, np.isnan(values)], axis=1)[:, : self.width]

    def unknown(self, values: np.ndarray) -> np.ndarray:
        return np.isnan(values) if self.categories is None else ~np.isin(values, self.categories)


class Encoding(Section):
    features: tuple[Column, ...]
    target: Column

    @property
    def width(self) -> int:
        return sum(column.width for column in self.features)

    def encode(self, columns: Columns) -> np.ndarray:
        return np.hstack(
            [column.encode(columns[column.name]) for column in self.features], dtype=np.float32
        )


def categories(cells: object) -> np.ndarray:
    return np.array([name_key(str(cell)) for cell in np.asarray(cells, object)])


def fit_column(name: str, values: np.ndarray, is_target: bool = False) -> Column:
    """Fit on the training rows alone."""
    if values.dtype.kind == "U":
        return Column(name=name, categories=tuple(np.unique(values).tolist()))
    known = values[~np.isnan(values)]
    mean, deviation = (known.mean(), known.std()) if len(known) else (0.0, 1.0)
    if len(np.unique(known)) < 2:  # a tiny scale brings a constant target back as itself
        deviation = (1e-12 if is_target else 1) * (abs(mean) or 1)
    return Column(name=name, mean=mean, scale=deviation, has_gaps=len(known) < len(values))
