"""The tables that set runs side by side: their scores, and their paired differences from the first."""

from typing import NamedTuple

import numpy as np

from babn_jax import metrics
from babn_jax.metrics.classification import Interval
from babn_jax.metrics.paired import bootstrap_interval
from babn_jax.models.contract import Arrays
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.classification.evaluation.report import Table, shows_top5
from babn_jax.tasks.classification.evaluation.scores import GATE, SAMPLED_CONFIDENCE
from babn_jax.tasks.contract import Results
from babn_jax.xla.timing import best_seconds

_TOP1, _TOP5, _NLL, _AURC, _AUROC = "top-1", "top-5", "NLL", "AURC", "AUROC"
_FORMATS = {
    _TOP1: ".2%",
    _TOP5: ".2%",
    _NLL: ".3f",
    "ECE": ".3f",
    _AURC: ".4f",
    _AUROC: ".3f",
    "ms": ".3g",
}
_MEANINGS = {
    _AURC: "AURC ranks the answers by confidence.",
    _AUROC: "AUROC is the gate's, for the unfamiliar images.",
    "ms": "ms is the time for an image on this machine.",
}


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


def comparison_tables(runs: dict[str, Scored]) -> list[Table]:
    """A column that some run lacks is left out, and so are the differences of a run without arrays."""
    (_, first), *others = runs.items()
    everyone = [each.results for each in runs.values()]
    unfamiliar = [each.get("unfamiliar", {}) for each in everyone]
    sources = {(each.get("source"), each.get("count")) for each in unfamiliar}
    scores = {name: _scores(run) for name, run in runs.items()}
    shown = [
        column
        for column in _FORMATS
        if not any(np.isnan(each[column]) for each in scores.values())
        and (column != _TOP5 or all(map(shows_top5, everyone)))
        and (column != _AUROC or len(sources) == 1)
    ]
    rows = [[name, *(f"{of[key]:{_FORMATS[key]}}" for key in shown)] for name, of in scores.items()]
    tables = [Table(["run", *shown], rows)]
    paired = [column for column in (_TOP1, _NLL, _AURC, _AUROC) if column in shown]
    rows = [
        [name, *(_plus_minus(gaps[key], _FORMATS[key]) for key in paired)]
        for name, run in others
        if (gaps := _differences(run.per_image, first.per_image, _AUROC in shown))
    ]
    return tables + [Table(["difference from the first", *paired], rows)] * bool(rows)


def explain(tables: list[Table]) -> str:
    """Say what the columns of `comparison_tables` mean."""
    scores, *differences = tables
    sentences = [meaning for column, meaning in _MEANINGS.items() if column in scores.header]
    if differences:
        sentences.append("Each difference has its paired 95% interval.")
    return " ".join(sentences)


def _scores(run: Scored) -> dict[str, float]:
    results = run.results
    gate = results.get("unfamiliar", {}).get("scores", {}).get(GATE, {})
    return {
        _TOP1: results["top1"],
        _TOP5: results["top5"],
        _NLL: results["nll"],
        "ECE": results["ece"],
        _AURC: results["selective"][SAMPLED_CONFIDENCE]["aurc"],
        _AUROC: gate.get("auroc", np.nan),
        "ms": 1000 * run.seconds,
    }


def _plus_minus(gap: Interval, form: str) -> str:
    return f"{gap.value:+z{form}}±{max(gap.high - gap.value, gap.value - gap.low):{form}}"


def _differences(ours: Arrays, theirs: Arrays, with_unfamiliar: bool) -> dict[str, Interval]:
    def aurc(of: Arrays, rows: np.ndarray) -> float:
        return metrics.aurc(of["doubt"][rows], of["correct"][rows])

    def auroc(of: Arrays, rows: np.ndarray, others: np.ndarray) -> float:
        return metrics.auroc(of["strangeness"][rows], of["unfamiliar_strangeness"][others])

    if not (ours and theirs) or (count := len(ours["correct"])) < 2:
        return {}
    gaps = {
        _TOP1: metrics.paired_difference(ours["correct"], theirs["correct"]),
        _NLL: metrics.mean_interval(ours["nll"] - theirs["nll"]),
        _AURC: bootstrap_interval(lambda rows: aurc(ours, rows) - aurc(theirs, rows), count),
    }
    if with_unfamiliar:
        gaps[_AUROC] = bootstrap_interval(
            lambda *rows: auroc(ours, *rows) - auroc(theirs, *rows),
            count,
            len(ours["unfamiliar_strangeness"]),
        )
    return gaps
