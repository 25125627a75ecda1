"""The Bayesian Attention Branch Network in JAX. Everything public is listed here."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from babn_jax import metrics as metrics
    from babn_jax.config import Config as Config
    from babn_jax.errors import BabnError as BabnError
    from babn_jax.maths import acquisition as acquisition
    from babn_jax.maths.branches import select_branch as select_branch
    from babn_jax.maths.sampling import monte_carlo as monte_carlo
    from babn_jax.maths.uncertainty import decompose as decompose
    from babn_jax.maths.uncertainty import decompose_gaussian as decompose_gaussian
    from babn_jax.models.abn import ABN as ABN
    from babn_jax.models.abn import Stages as Stages
    from babn_jax.models.build import build_classifier as build_classifier
    from babn_jax.steps.classification import classification_loss as classification_loss
    from babn_jax.steps.train import Batch as Batch
    from babn_jax.steps.train import init_state as init_state
    from babn_jax.steps.train import train_step as train_step
    from babn_jax.steps.train import with_augmentation as with_augmentation
    from babn_jax.steps.train import with_resident_data as with_resident_data
    from babn_jax.steps.train import with_sharded_batch as with_sharded_batch
    from babn_jax.workflows.evaluate import evaluate as evaluate
    from babn_jax.workflows.presets import load_config as load_config
    from babn_jax.workflows.run import load as load
    from babn_jax.workflows.train import train as train

# Names are imported on first use, so that `babn --help` does not wait for JAX.
_HOMES = {
    "config": ("Config",),
    "errors": ("BabnError",),
    "maths.branches": ("select_branch",),
    "maths.sampling": ("monte_carlo",),
    "maths.uncertainty": ("decompose", "decompose_gaussian"),
    "models.abn": ("ABN", "Stages"),
    "models.build": ("build_classifier",),
    "steps.classification": ("classification_loss",),
    "steps.train": (
        "Batch",
        "init_state",
        "train_step",
        "with_augmentation",
        "with_resident_data",
        "with_sharded_batch",
    ),
    "workflows.evaluate": ("evaluate",),
    "workflows.presets": ("load_config",),
    "workflows.run": ("load",),
    "workflows.train": ("train",),
}
_MODULES = {"metrics": "metrics", "acquisition": "maths.acquisition"}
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
