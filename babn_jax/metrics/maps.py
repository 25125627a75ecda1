"""Scores of a map against a mask."""

import numpy as np
from numpy.typing import ArrayLike


def points_at(values: ArrayLike, mask: ArrayLike, tolerance: float = 0.05) -> bool:
    """Whether a map's peak lies on a mask of its shape, or within `tolerance` of the longer side.

    Examples:
        >>> points_at([[0, 0, 1]], [[True, False, False]]), points_at([[0, 1]], [[False, True]])
        (False, True)
    """
    values, marked = np.asarray(values), np.argwhere(np.asarray(mask))
    peak = np.unravel_index(values.argmax(), values.shape)
    return bool((np.linalg.norm(marked - peak, axis=1) <= tolerance * max(values.shape)).any())
