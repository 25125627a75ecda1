"""The task of naming a picture's class. Training and evaluation are imported only when asked for."""

from pathlib import Path

import numpy as np

from babn_jax.config import Config
from babn_jax.console import say, show_table
from babn_jax.models.abn import Variables
from babn_jax.models.contract import Arrays
from babn_jax.runs.folder import Settings
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.contract import EvalRequest, Plan, PredictRequest, Results
from babn_jax.tasks.pictures.task import PictureTask
from babn_jax.trust.gates import describe_bound

_MAX_CLASSES_SHOWN = 20


class Classification(PictureTask):
    """A `Task`."""

    def plan(self, config: Config, workdir: Path) -> Plan:
        from babn_jax.tasks.classification.plan import plan

        return plan(config, workdir)

    def open(self, settings: Settings, variables: Variables, calibration: Arrays) -> Classifier:
        return Classifier(settings, variables, calibration)

    def describe(self, run: Classifier) -> None:
        bound = run.gates.bound(run.config.predict.max_error)
        say("\n".join([describe_bound(bound, run.config.data.certification), *run.notes]))
        if bound.threshold is None:
            return
        held_out, accepted, missed = run.gates.by_class(bound, len(run.class_names))
        miss_rates = missed / held_out.clip(1)
        worst = np.sort(np.argsort(-miss_rates, kind="stable")[:_MAX_CLASSES_SHOWN])
        rates = [
            f"{rate:.0%}" if n else "unknown" for rate, n in zip(miss_rates, held_out, strict=True)
        ]
        rows = [(run.class_names[k], held_out[k], accepted[k], missed[k], rates[k]) for k in worst]
        first = "class" if len(worst) == len(held_out) else f"class (worst {len(worst)})"
        show_table([first, "held out", "accepted", "accepted and wrong", "miss rate"], rows)

    def evaluate(self, run: Classifier, request: EvalRequest) -> Results:
        from babn_jax.tasks.classification.evaluation.evaluate import evaluate_classifier

        return evaluate_classifier(run, request)

    def predict(self, run: Classifier, request: PredictRequest) -> int:
        from babn_jax.tasks.classification.decisions import predict_pictures

        return predict_pictures(run, request)
