"""Scores on plain arrays, computed in float64. Results are fractions, not per cent."""

from babn_jax.metrics.classification import (
    balanced_accuracy,
    brier,
    confusion_matrix,
    ece,
    mean_interval,
    nll,
    paired_difference,
    reliability,
    top_k,
)
from babn_jax.metrics.maps import points_at
from babn_jax.metrics.regression import interval_coverage, mixture_nll, rmse
from babn_jax.metrics.selective import (
    augrc,
    aurc,
    auroc,
    coverage_at_risk,
    fpr_at_tpr,
    risk_coverage,
)
from babn_jax.trust.conformal import conformal_quantile, prediction_sets

__all__ = [
    "augrc",
    "aurc",
    "auroc",
    "balanced_accuracy",
    "brier",
    "conformal_quantile",
    "confusion_matrix",
    "coverage_at_risk",
    "ece",
    "fpr_at_tpr",
    "interval_coverage",
    "mean_interval",
    "mixture_nll",
    "nll",
    "paired_difference",
    "points_at",
    "prediction_sets",
    "reliability",
    "risk_coverage",
    "rmse",
    "top_k",
]
