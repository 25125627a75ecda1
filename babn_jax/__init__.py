"""The Bayesian Attention Branch Network in JAX. Everything public is listed here."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from babn_jax import metrics as metrics
    from babn_jax.config import Config as Config
    from babn_jax.config_files import load_config as load_config
    from babn_jax.errors import BabnError as BabnError
    from babn_jax.models.abn import ABN as ABN
    from babn_jax.models.abn import Stages as Stages
    from babn_jax.models.build import build_classifier as build_classifier
    from babn_jax.tasks.classification.evaluation.evaluate import evaluate as evaluate
    from babn_jax.tasks.loading import load as load
    from babn_jax.tasks.train import train as train
    from babn_jax.training.augmentation import classification_loss as classification_loss
    from babn_jax.training.steps import Batch as Batch
    from babn_jax.training.steps import init_state as init_state
    from babn_jax.training.steps import train_step as train_step
    from babn_jax.training.steps import with_augmentation as with_augmentation
    from babn_jax.training.steps import with_resident_data as with_resident_data
    from babn_jax.training.steps import with_sharded_batch as with_sharded_batch
    from babn_jax.uncertainty import acquisition as acquisition
    from babn_jax.uncertainty.branches import select_branch as select_branch
    from babn_jax.uncertainty.decomposition import decompose as decompose
    from babn_jax.uncertainty.decomposition import decompose_gaussian as decompose_gaussian
    from babn_jax.uncertainty.sampling import monte_carlo as monte_carlo

# Names are imported on first use, so that `babn --help` does not wait for JAX.
_HOMES = {
    "config": ("Config",),
    "errors": ("BabnError",),
    "uncertainty.branches": ("select_branch",),
    "uncertainty.sampling": ("monte_carlo",),
    "uncertainty.decomposition": ("decompose", "decompose_gaussian"),
    "models.abn": ("ABN", "Stages"),
    "models.build": ("build_classifier",),
    "training.augmentation": ("classification_loss",),
    "training.steps": (
        "Batch",
        "init_state",
        "train_step",
        "with_augmentation",
        "with_resident_data",
        "with_sharded_batch",
    ),
    "tasks.classification.evaluation.evaluate": ("evaluate",),
    "config_files": ("load_config",),
    "tasks.loading": ("load",),
    "tasks.train": ("train",),
}
_MODULES = {"metrics": "metrics", "acquisition": "uncertainty.acquisition"}
__all__ = [*_MODULES, *(name for names in _HOMES.values() for name in names)]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{_MODULES[name]}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
