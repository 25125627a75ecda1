"""Holding examples out, class by class and group by group."""

import enum
from typing import NamedTuple

import numpy as np

from babn_jax.config import Data
from babn_jax.data.examples import Dataset, Examples, Use


class Part(enum.IntEnum):
    """Where `split` puts an example."""

    TRAIN = enum.auto()
    CALIBRATION = enum.auto()
    CERTIFICATION = enum.auto()
    TEST = enum.auto()
    LEFT_OUT = enum.auto()


class Splits(NamedTuple):
    train: Examples
    calibration: Examples  # fits the temperature and the gates
    certification: Examples  # nothing is fitted on it before the error bound is certified
    test: Examples

    def fingerprint(self) -> str:
        """A digest of all that training and calibration read."""
        parts = self.train, self.calibration, self.certification
        return "".join(part.fingerprint()[:16] for part in parts)


def split(dataset: Dataset, shares: Data, seed: int) -> Splits:
    """Hold out the shares of each class, taking the source's validation examples first.

    A group that touches the test or validation part is not trained on. Every class keeps at
    least one group for training.
    """
    examples, uses = dataset.examples, dataset.uses
    groups = np.arange(len(uses)) if examples.groups is None else examples.groups
    usable = (uses != Use.TEST) & ~np.isin(groups, groups[uses == Use.TEST])
    validation = usable & np.isin(groups, groups[uses == Use.VALIDATION])
    pinned = np.isin(groups, groups[uses == Use.TRAIN_ONLY]) & ~validation
    pool = np.flatnonzero(usable & ~pinned & (uses != Use.TRAIN_ONLY))
    if dataset.class_names:  # a mixed group then counts as its rarest class
        labels = examples.targets[pool]
        pool = pool[np.argsort(np.bincount(labels)[labels], kind="stable")]
    wanted = [shares.calibration, shares.certification, 0 if Use.TEST in uses else shares.test]
    held_out_parts = np.array([Part.CALIBRATION, Part.CERTIFICATION, Part.TEST])

    part_of_group = np.full(groups.max() + 1, Part.TRAIN)
    _, first, sizes = np.unique(groups[pool], return_index=True, return_counts=True)
    leaders = pool[first]  # one example of each group
    strata = examples.targets[leaders] if dataset.class_names else np.zeros(len(leaders), int)
    random = np.random.default_rng(seed)
    for stratum in np.unique(strata) if any(wanted) else ():
        members = random.permutation(np.flatnonzero(strata == stratum))
        members = members[np.argsort(~validation[leaders[members]], kind="stable")]
        # A random offset rounds without bias, so that small classes are held out too.
        middles = np.cumsum(sizes[members]) - sizes[members] * random.uniform()
        held = middles < sum(wanted) * sizes[members].sum()
        held[-1] = False
        held |= validation[leaders[members]]
        chosen = random.permutation(members[held])
        places = (np.arange(len(chosen)) + random.uniform()) / max(1, len(chosen))
        which = np.searchsorted(np.cumsum(wanted) / sum(wanted), places)
        part_of_group[groups[leaders[chosen]]] = held_out_parts[which]

    parts = np.where(usable, part_of_group[groups], Part.LEFT_OUT)
    parts[validation & ((parts == Part.TRAIN) | (uses == Use.TRAIN_ONLY))] = Part.LEFT_OUT
    parts[uses == Use.TEST] = Part.TEST
    kept = Part.TRAIN, *held_out_parts
    return Splits(*(examples.take(np.flatnonzero(parts == part)) for part in kept))
