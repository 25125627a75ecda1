"""The task of predicting a number. Training and evaluation are imported only when asked for."""

from pathlib import Path

import jax
import numpy as np

from babn_jax.config import Config
from babn_jax.console import say
from babn_jax.data.tables.source import read_regression
from babn_jax.errors import BabnError
from babn_jax.models.abn import Variables
from babn_jax.models.build import table_backbone
from babn_jax.models.contract import Arrays
from babn_jax.runs.folder import Settings, has_trained, read_settings
from babn_jax.tasks.contract import EvalRequest, Plan, PredictRequest, Results
from babn_jax.tasks.regression.estimates import predict_table
from babn_jax.tasks.regression.regressor import Regressor

_FOR_PICTURES = {
    "model": "attention dropout_sites dropout_unit frozen_trunk",
    "data": "certification find_groups good image_size tiles fit crop mean std pixel_scale",
    "train": "head_learning_rate label_smoothing positive_map balance_classes precision "
    "member shift shrink views zoom jitter warp mixup cutmix noise cutout padding flip resolutions",
    "predict": "rule mirror familiar_share max_error max_miss precision",
}


class Regression:
    """A `Task`."""

    # So small a network would spend longer combining devices' gradients than computing them.
    splits_batches = False

    def complete(self, config: Config, workdir: Path) -> Config:
        return config

    def check(self, config: Config) -> None:
        table_backbone(config.model)
        if config.model.start_from:
            raise BabnError("--start-from is for pictures. A table trains from scratch.")
        if config.train.optimizer == "muon":
            raise BabnError("Bad config: the optimiser 'muon' does not apply to a table.")

    def unused_settings(self, config: Config) -> dict[str, str]:
        unused = {
            f"{section}.{name}": "a table"
            for section, names in _FOR_PICTURES.items()
            for name in names.split()
        }
        if config.data.sources == ("gap",):
            return unused | dict.fromkeys(("data.target", "data.kinds"), "the source 'gap'")
        return unused | {"data.gap_points": "a table"}

    def plan(self, config: Config, workdir: Path) -> Plan:
        from babn_jax.tasks.regression.plan import plan

        like = read_settings(workdir).encoding if has_trained(workdir) else None
        return plan(config, read_regression(config, like))

    def open(self, settings: Settings, variables: Variables, calibration: Arrays) -> Regressor:
        return Regressor(settings, variables, calibration)

    def example_input(self, run: Regressor) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((1, run.encoding.width), np.float32)

    def check_network(self, run: Regressor, shapes: Variables) -> None:
        from babn_jax.tasks.regression.job import check_trainable

        check_trainable(run.model, run.encoding.width, shapes)

    def describe(self, run: Regressor) -> None:
        for note in run.notes:
            say(note)

    def evaluate(self, run: Regressor, request: EvalRequest) -> Results:
        from babn_jax.tasks.regression.evaluate import evaluate_regression

        if request.unfamiliar_source or request.masks:
            raise BabnError("--ood and --masks are for pictures, and this run is on a table.")
        return evaluate_regression(run, request)

    def predict(self, run: Regressor, request: PredictRequest) -> int:
        request.refuse_flags_for_classes()
        if request.maps:
            raise BabnError("--maps is for pictures, and this run is on a table.")
        predict_table(run, request.inputs, request.out)
        return 0
