"""Refusing a config before any work is spent on it."""

import jax
import numpy as np

from babn_jax.config import BACKBONE_SETTINGS, Config
from babn_jax.errors import BabnError, describe_failure
from babn_jax.models.build import backbone_of
from babn_jax.runs.folder import Settings
from babn_jax.tasks.choice import task_for
from babn_jax.training.optimizers import unused_settings
from babn_jax.uncertainty.sampler import find_dropouts


def check_config(config: Config) -> None:
    """Refuse a setting that was chosen and would have no effect."""
    task, backbone = task_for(config), backbone_of(config.model)
    task.check(config)
    unused = {
        f"model.{name}": f"the backbone '{backbone.name}'"
        for name in BACKBONE_SETTINGS
        if name not in backbone.settings
    }
    unused |= {**unused_settings(config.train), **task.unused_settings(config)}
    if idle := sorted(config.chosen() & unused.keys()):
        faults = "; ".join(f"{name} does not apply to {unused[name]}" for name in idle)
        raise BabnError(f"Bad config: {faults}.")


def check_own_backbone(settings: Settings) -> None:
    """Trace a user's network once, so that a fault in it shows now and not after the training."""
    config, task = settings.config, task_for(settings.config)
    name, rate = config.model.backbone_name, config.model.dropout_rate
    try:
        run = task.open(settings, {}, {})
        batch = task.example_input(run)
        variables = jax.eval_shape(lambda key: run.model.lazy_init(key, batch), jax.random.key(0))
        task.check_network(run, variables)
        found = find_dropouts(
            lambda key, inputs, variables: run.model.apply(variables, inputs),
            np.zeros(batch.shape[1:], batch.dtype),
            variables,
        )
    except BabnError:
        raise
    except Exception as error:  # the user's code can raise anything
        raise BabnError(f"The backbone '{name}' fails: {describe_failure(error)}") from error
    is_ignored = rate not in found.rates and "model.dropout_rate" in config.chosen()
    if rate and (is_ignored or not found.rates):
        raise BabnError(
            f"The backbone '{name}' applies no dropout at the rate {rate:g}. Make it use "
            "model.dropout_rate, or set that to 0."
        )
