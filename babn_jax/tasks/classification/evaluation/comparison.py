"""The table that sets runs side by side, each with its paired difference from the first."""

from typing import NamedTuple

import numpy as np

from babn_jax import metrics
from babn_jax.metrics.classification import Interval
from babn_jax.metrics.paired import bootstrap_interval
from babn_jax.models.contract import Arrays
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.classification.evaluation.report import shows_top5
from babn_jax.tasks.classification.evaluation.scores import GATE, SAMPLED_CONFIDENCE
from babn_jax.tasks.contract import Results
from babn_jax.xla.timing import best_seconds


class Scored(NamedTuple):
    results: Results
    per_image: Arrays  # empty where an earlier release scored the run
    seconds: float  # for an image; NaN where the run cannot be opened


def seconds_an_image(run: Classifier, num_samples: int) -> float:
    """On this machine, once compiled, with all its devices busy."""
    predictor = run.predictor(num_samples)
    sampler = predictor.sampler
    count = run.batch_size(sampler) if sampler.queues else sampler.tile * sampler.workers
    pixels = np.random.default_rng(0).integers(
        0, 256, (count, *run.config.data.input_shape), np.uint8
    )
    return best_seconds(lambda: predictor(pixels, 0, run.temperature), 0.5) / count


def comparison_table(runs: dict[str, Scored]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows. A column that some run lacks is left out."""
    (first, *_), everyone = runs.values(), [each.results for each in runs.values()]
    sources = {each.get("unfamiliar", {}).get("source") for each in everyone}
    lacking = {
        "top-5 %": not all(map(shows_top5, everyone)),
        "unfamiliar, AUROC": len(sources) > 1 or None in sources,
        "ms an image": any(np.isnan(each.seconds) for each in runs.values()),
    }
    rows = [
        {"run": name} | _cells(run, None if run is first else first) for name, run in runs.items()
    ]
    header = [name for name in rows[0] if not lacking.get(name)]
    return header, [[row[name] for name in header] for row in rows]


def _cells(run: Scored, first: Scored | None) -> dict[str, str]:
    results = run.results
    gaps = _differences(run, first) if first and first.per_image and run.per_image else {}

    def cell(name: str, value: float, digits: int, scale: int = 1) -> str:
        shown = f"{scale * value:.{digits}f}"
        if name not in gaps:
            return shown
        return "{}\n{} ({} to {})".format(shown, *(f"{scale * x:+.{digits}f}" for x in gaps[name]))

    gate = results.get("unfamiliar", {}).get("scores", {}).get(GATE)
    return {
        "top-1 %": cell("top1", results["top1"], 2, 100),
        "top-5 %": cell("top5", results["top5"], 2, 100),
        "NLL": cell("nll", results["nll"], 3),
        "ECE": cell("ece", results["ece"], 3),
        "AURC": cell("aurc", results["selective"][SAMPLED_CONFIDENCE]["aurc"], 4),
        "unfamiliar, AUROC": cell("auroc", gate["auroc"], 3) if gate else "",
        "ms an image": f"{1000 * run.seconds:.3g}",
    }


def _differences(run: Scored, first: Scored) -> dict[str, Interval]:
    ours, theirs = run.per_image, first.per_image
    count = len(ours["correct"])

    def aurc(of: Arrays, rows: np.ndarray) -> float:
        return metrics.aurc(of["doubt"][rows], of["correct"][rows])

    def auroc(of: Arrays, rows: np.ndarray, others: np.ndarray) -> float:
        return metrics.auroc(of["strangeness"][rows], of["unfamiliar_strangeness"][others])

    if count < 2:
        return {}
    gaps = {
        "top1": metrics.paired_difference(ours["correct"], theirs["correct"]),
        "nll": metrics.mean_interval(ours["nll"] - theirs["nll"]),
        "aurc": bootstrap_interval(lambda rows: aurc(ours, rows) - aurc(theirs, rows), count),
    }
    sizes = {len(each.get("unfamiliar_strangeness", ())) for each in (ours, theirs)}
    if len(sizes) == 1 and 0 not in sizes:
        gaps["auroc"] = bootstrap_interval(
            lambda *rows: auroc(ours, *rows) - auroc(theirs, *rows), count, *sizes
        )
    return gaps
