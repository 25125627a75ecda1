"""The Bayesian Attention Branch Network in JAX. Everything public is listed here."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from babn_jax import metrics as metrics
    from babn_jax.config import Config as Config
    from babn_jax.config_files import load_config as load_config
    from babn_jax.errors import BabnError as BabnError
    from babn_jax.export.onnx_file import export_onnx as export_onnx
    from babn_jax.hosts import Cluster as Cluster
    from babn_jax.models.abn import ABN as ABN
    from babn_jax.models.abn import Outputs as Outputs
    from babn_jax.models.abn import Stages as Stages
    from babn_jax.models.build import build_classifier as build_classifier
    from babn_jax.models.contract import Backbone as Backbone
    from babn_jax.models.contract import Gaussians as Gaussians
    from babn_jax.models.contract import TableBackbone as TableBackbone
    from babn_jax.models.roles import Role as Role
    from babn_jax.models.roles import usual_roles as usual_roles
    from babn_jax.process import set_up as set_up
    from babn_jax.tasks.certify import certify as certify
    from babn_jax.tasks.classification.classifier import Classifier as Classifier
    from babn_jax.tasks.classification.loss import classification_loss as classification_loss
    from babn_jax.tasks.ensemble import ensemble as ensemble
    from babn_jax.tasks.evaluate import evaluate as evaluate
    from babn_jax.tasks.loading import load as load
    from babn_jax.tasks.pictures.examples import (
        evaluation_examples as evaluation_examples,
    )
    from babn_jax.tasks.regression.intervals import Estimate as Estimate
    from babn_jax.tasks.regression.pictures.regressor import PictureEstimate as PictureEstimate
    from babn_jax.tasks.regression.pictures.regressor import PictureRegressor as PictureRegressor
    from babn_jax.tasks.regression.regressor import Regressor as Regressor
    from babn_jax.tasks.train import train as train
    from babn_jax.training.steps import Batch as Batch
    from babn_jax.training.steps import TrainState as TrainState
    from babn_jax.training.steps import init_state as init_state
    from babn_jax.training.steps import train_step as train_step
    from babn_jax.training.steps import with_augmentation as with_augmentation
    from babn_jax.training.steps import with_resident_data as with_resident_data
    from babn_jax.training.steps import with_sharded_batch as with_sharded_batch
    from babn_jax.uncertainty import acquisition as acquisition
    from babn_jax.uncertainty.branches import Selection as Selection
    from babn_jax.uncertainty.branches import select_branch as select_branch
    from babn_jax.uncertainty.decomposition import GaussianUncertainty as GaussianUncertainty
    from babn_jax.uncertainty.decomposition import Uncertainty as Uncertainty
    from babn_jax.uncertainty.decomposition import decompose as decompose
    from babn_jax.uncertainty.decomposition import decompose_gaussian as decompose_gaussian
    from babn_jax.uncertainty.prediction import Prediction as Prediction
    from babn_jax.uncertainty.sampling import monte_carlo as monte_carlo

# Names are imported on first use, so that `babn --help` does not wait for JAX.
_HOMES = {
    "config": ("Config",),
    "config_files": ("load_config",),
    "errors": ("BabnError",),
    "export.onnx_file": ("export_onnx",),
    "hosts": ("Cluster",),
    "models.abn": ("ABN", "Outputs", "Stages"),
    "models.build": ("build_classifier",),
    "models.contract": ("Backbone", "Gaussians", "TableBackbone"),
    "models.roles": ("Role", "usual_roles"),
    "process": ("set_up",),
    "tasks.certify": ("certify",),
    "tasks.classification.classifier": ("Classifier",),
    "tasks.pictures.examples": ("evaluation_examples",),
    "tasks.classification.loss": ("classification_loss",),
    "tasks.ensemble": ("ensemble",),
    "tasks.evaluate": ("evaluate",),
    "tasks.loading": ("load",),
    "tasks.regression.intervals": ("Estimate",),
    "tasks.regression.pictures.regressor": ("PictureEstimate", "PictureRegressor"),
    "tasks.regression.regressor": ("Regressor",),
    "tasks.train": ("train",),
    "training.steps": (
        "Batch",
        "TrainState",
        "init_state",
        "train_step",
        "with_augmentation",
        "with_resident_data",
        "with_sharded_batch",
    ),
    "uncertainty.branches": ("Selection", "select_branch"),
    "uncertainty.decomposition": (
        "GaussianUncertainty",
        "Uncertainty",
        "decompose",
        "decompose_gaussian",
    ),
    "uncertainty.prediction": ("Prediction",),
    "uncertainty.sampling": ("monte_carlo",),
}
_MODULES = {"metrics": "metrics", "acquisition": "uncertainty.acquisition"}
__all__ = [*_MODULES, *(name for names in _HOMES.values() for name in names)]


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{_MODULES[name]}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
