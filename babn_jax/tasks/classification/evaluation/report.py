"""The classifier's report, and the page that sets several runs side by side."""

from pathlib import Path
from typing import NamedTuple

from babn_jax.report.charts import Lines, line_chart
from babn_jax.report.overlays import SPREAD_RANGE
from babn_jax.report.pages import write_page
from babn_jax.tasks.contract import Results
from babn_jax.tasks.pictures.cards import Card

_MAX_CLASS_ROWS = 200


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def shows_top5(results: Results) -> bool:
    """Among few classes, nearly every label is in the top five."""
    return len(results["classes"]) >= 10


def write_classification_report(
    path: Path, name: str, results: Results, galleries: dict[str, list[Card]]
) -> None:
    curves = {score: values["curve"] for score, values in results["selective"].items()}
    stages = {"before temperature": results["before_temperature"], "as used": results}
    bins = {
        stage: (values["reliability"]["confidence"], values["reliability"]["accuracy"])
        for stage, values in stages.items()
    }
    charts = _selective_charts(curves) | {
        "reliability": line_chart(bins, "confidence", "accuracy", diagonal=True)
    }
    tested = [row for row in results["classes"] if row["count"]]
    classes = sorted(tested, key=lambda row: row["recall"])[:_MAX_CLASS_ROWS]
    write_page(
        path,
        "classification.html",
        title=name,
        r=results,
        stages=stages,
        charts=charts,
        galleries=galleries,
        classes=classes,
        spread_range=SPREAD_RANGE,
        top5=shows_top5(results),
    )


def write_comparison(
    path: Path, runs: dict[str, Results], tables: list[Table], legend: str
) -> None:
    # Numbers stand for the runs in the charts, whose font lacks most scripts.
    curves = {
        f"run {number}, {score}": results["selective"][score]["curve"]
        for number, results in enumerate(runs.values(), 1)
        for score in ("MC confidence", "entropy")
    }
    write_page(
        path,
        "comparison.html",
        title="Runs side by side",
        runs=runs,
        tables=tables,
        legend=legend,
        top5=all(map(shows_top5, runs.values())),
        charts=_selective_charts(curves),
    )


def _selective_charts(curves: dict[str, dict[str, list[float]]]) -> dict[str, str]:
    def accuracy_against(field: str) -> Lines:
        return {
            name: (curve[field], [1 - risk for risk in curve["risk"]])
            for name, curve in curves.items()
        }

    y_label = "accuracy of the accepted"
    return {
        "threshold": line_chart(
            accuracy_against("threshold"), "threshold (nats, or 1 - confidence)", y_label
        ),
        "coverage": line_chart(accuracy_against("coverage"), "share accepted", y_label),
    }
