"""The table and the plot of a labelling simulation."""

from pathlib import Path
from typing import Any

import numpy as np

from babn_jax.console import say, show_table
from babn_jax.files import write_bytes
from babn_jax.metrics import mean_interval
from babn_jax.report.charts import Band, band_chart


def show_learning_curves(runs: dict[str, Any], sizes: list[int], seeds: int, plot: Path) -> None:
    """`runs` holds each strategy's rounds by seed, with "random" first."""
    names = list(runs)

    def accuracy(name: str, part: str) -> np.ndarray:
        histories = (runs[name][str(seed)][: len(sizes)] for seed in range(seeds))
        return np.array([[record[part] for record in history] for history in histories])

    bands = {name: _mean_and_margin(accuracy(name, "test")) for name in names}
    cell, axis = "{:.1%} ± {:.1%}", "test accuracy, 95% interval"
    if seeds == 1:
        cell, axis = "{:.1%}", "test accuracy, one seed"
    rows = [
        [size, *(cell.format(mean[i], margin[i]) for mean, margin in bands.values())]
        for i, size in enumerate(sizes)
    ]
    show_table(["labels", *names], rows)
    if "validation" in runs["random"]["0"][0]:
        means = (f"{name} {accuracy(name, 'validation').mean():.1%}" for name in names)
        say(f"Choose by the validation accuracy, averaged over the rounds: {', '.join(means)}.")
    goal = bands["random"].mean[-1]
    say(f"Random choice ends at {goal:.1%} with {sizes[-1]} labels.")
    for name in names[1:]:
        reached = np.flatnonzero(bands[name].mean >= goal)
        say(
            f"{name} reaches that with {sizes[reached[0]]}."
            if len(reached)
            else f"{name} does not reach that."
        )
    write_bytes(plot, band_chart(sizes, bands, "labels", axis))
    say(f"Plot: {plot}")


def _mean_and_margin(by_seed: np.ndarray) -> Band:
    if len(by_seed) == 1:
        return Band(by_seed[0], 0 * by_seed[0])
    mean, _, high = np.array([mean_interval(one_round) for one_round in by_seed.T]).T
    return Band(mean, high - mean)
