"""Holding examples out, class by class and group by group."""

from typing import NamedTuple

import numpy as np

from babn_jax.config import Data
from babn_jax.data.examples import TEST, TRAIN_ONLY, VALIDATION, Dataset, Examples


class Splits(NamedTuple):
    train: Examples
    calibration: Examples  # fits the temperature and the gates
    certification: Examples  # nothing is fitted on it before the error bound is certified
    test: Examples

    def fingerprint(self) -> str:
        """A digest of all that training and calibration read."""
        return "".join(part.fingerprint()[:16] for part in self[:3])


def split(dataset: Dataset, shares: Data, seed: int) -> Splits:
    """Hold out the shares of each class, taking the source's validation examples first.

    A group that touches the test or validation part is not trained on. Every class keeps at
    least one group for training.
    """
    examples, roles = dataset.examples, dataset.roles
    groups = np.arange(len(roles)) if examples.groups is None else examples.groups
    usable = (roles != TEST) & ~np.isin(groups, groups[roles == TEST])
    validation = usable & np.isin(groups, groups[roles == VALIDATION])
    pinned = np.isin(groups, groups[roles == TRAIN_ONLY]) & ~validation
    pool = np.flatnonzero(usable & ~pinned & (roles != TRAIN_ONLY))
    if dataset.class_names:  # a mixed group then counts as its rarest class
        labels = examples.targets[pool]
        pool = pool[np.argsort(np.bincount(labels)[labels], kind="stable")]
    wanted = [shares.calibration, shares.certification, 0 if TEST in roles else shares.test]

    part_of_group = np.zeros(groups.max() + 1, int)  # an index into Splits
    _, first, sizes = np.unique(groups[pool], return_index=True, return_counts=True)
    leaders = pool[first]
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
        part_of_group[groups[leaders[chosen]]] = 1 + np.searchsorted(
            np.cumsum(wanted) / sum(wanted), places
        )

    parts = np.where(usable, part_of_group[groups], -1)
    parts[validation & ((parts == 0) | (roles == TRAIN_ONLY))] = -1
    parts[roles == TEST] = 3
    return Splits(*(examples.take(np.flatnonzero(parts == part)) for part in range(4)))
