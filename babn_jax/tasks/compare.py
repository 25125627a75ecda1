"""Setting several runs side by side."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from babn_jax.console import say, show_table
from babn_jax.errors import BabnError, some
from babn_jax.models.contract import Architecture
from babn_jax.runs.arrays import load_arrays
from babn_jax.runs.folder import METRICS, PER_IMAGE, WEIGHTS, read_settings
from babn_jax.tasks.classification.evaluation.comparison import (
    Scored,
    comparison_tables,
    explain,
    seconds_an_image,
)
from babn_jax.tasks.classification.evaluation.report import write_comparison
from babn_jax.tasks.classification.evaluation.scores import source_digest
from babn_jax.tasks.evaluate import evaluate
from babn_jax.tasks.loading import load_classifier


def compare(
    workdirs: Sequence[Path],
    out: Path,
    backbones: Mapping[Path, Architecture | None],
    ood: str | None = None,
) -> None:
    """`backbones` has the user's own. `ood` is for the runs that have yet to be evaluated."""
    if out.suffix.lower() != ".html":
        raise BabnError(f"--out names the page to write, such as comparison.html, not {out}.")
    if numbers := [folder for folder in workdirs if read_settings(folder).config.is_regression]:
        raise BabnError(
            f"compare is for image classifiers, and {numbers[0]} holds a regression run."
        )
    runs, parents = {}, {folder.parent for folder in workdirs}
    for folder in workdirs:
        if not (folder / METRICS).exists():
            evaluate(folder, ood=ood, backbone=backbones.get(folder))
        scored = _read(folder, backbones.get(folder))
        if ood and scored.results.get("unfamiliar", {}).get("source") != source_digest(ood):
            raise BabnError(f"{folder} was scored without that --ood. Run babn eval on it again.")
        name = folder.name if len(parents) == 1 and folder.name else str(folder)
        runs[name + " (with the mirror)" * ("without_mirror" in scored.results)] = scored
    if len({run.results["data_fingerprint"] for run in runs.values()}) > 1:
        raise BabnError(
            "These runs were scored on different images. Run babn eval on each with the same --data."
        )
    tables = comparison_tables(runs)
    legend = explain(tables)
    write_comparison(out, {name: run.results for name, run in runs.items()}, tables, legend)
    for table in tables:
        show_table(*table)
    say(legend)
    if len(runs) > 1 and (older := [name for name, run in runs.items() if not run.per_image]):
        say(f"For paired intervals, run babn eval again on: {some(older)}")
    say(f"Report: {out}")


def _read(folder: Path, backbone: Architecture | None) -> Scored:
    try:
        results = json.loads((folder / METRICS).read_bytes())
    except json.JSONDecodeError as error:
        raise BabnError(f"{folder / METRICS} is damaged. Run babn eval again.") from error
    path, seconds = folder / PER_IMAGE, math.nan
    if (folder / WEIGHTS).exists() and (backbone or not read_settings(folder).own_backbone):
        seconds = seconds_an_image(load_classifier(folder, "compare", backbone), results["samples"])
    per_image = load_arrays(path, " Run babn eval again.") if path.exists() else {}
    return Scored(results, per_image, seconds)
