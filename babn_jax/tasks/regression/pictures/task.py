"""The task of predicting a number from a picture."""

from pathlib import Path

from babn_jax.config import Config
from babn_jax.console import say
from babn_jax.data.pictures.decoding import UnreadablePicture, say_unreadable
from babn_jax.data.pictures.lists import ListedGroups
from babn_jax.errors import BabnError
from babn_jax.models.abn import Variables
from babn_jax.models.contract import Arrays
from babn_jax.runs.folder import Settings
from babn_jax.runs.outputs import write_answers
from babn_jax.tasks.contract import EvalRequest, Plan, PredictRequest, Results
from babn_jax.tasks.pictures.files import answer_request
from babn_jax.tasks.pictures.task import PictureTask
from babn_jax.tasks.regression.intervals import Estimate
from babn_jax.tasks.regression.pictures.regressor import PictureRegressor
from babn_jax.trust.gates import OFF_SCALE

# The presets for pictures are written for classes.
_FOR_CLASSES = {
    "train.balance_classes": False,
    "train.label_smoothing": 0,
    "train.mixup": 0,
    "train.cutmix": 0,
    "predict.rule": "entropy",
    "predict.familiar_share": 0.95,
    "data.cross_fit": False,
}


class PictureRegression(PictureTask):
    """A `Task`."""

    def complete(self, config: Config, workdir: Path) -> Config:
        data = config.data
        # No error bound is certified, so half of that share is enough for a test.
        shares = {"data.certification": 0, "data.test": data.test or data.certification / 2}
        values = {
            name: value
            for name, value in (_FOR_CLASSES | shares).items()
            if name not in config.given()
        }
        return super().complete(config, workdir).adopt(values)

    def unused_settings(self, config: Config) -> dict[str, str]:
        for_classes = (
            *_FOR_CLASSES,
            "data.certification",
            "data.good",
            "predict.max_error",
            "predict.max_miss",
        )
        return super().unused_settings(config) | dict.fromkeys(for_classes, "a number")

    def plan(self, config: Config, workdir: Path) -> Plan:
        from babn_jax.tasks.regression.pictures.plan import plan

        return plan(config, workdir)

    def open(
        self, settings: Settings, variables: Variables, calibration: Arrays
    ) -> PictureRegressor:
        return PictureRegressor(settings, variables, calibration)

    def describe(self, run: PictureRegressor) -> None:
        for note in run.notes:
            say(note)

    def evaluate(self, run: PictureRegressor, request: EvalRequest) -> Results:
        from babn_jax.tasks.regression.pictures.evaluate import evaluate_pictures

        if request.unfamiliar_source:
            raise BabnError("--ood is for classifiers, and this run predicts a number.")
        return evaluate_pictures(run, request)

    def predict(self, run: PictureRegressor, request: PredictRequest) -> int:
        request.refuse_flags_for_classes()
        groups = ListedGroups(request.inputs, run.config.data.groups)
        count, off_scale, unreadable = 0, 0, list[UnreadablePicture]()
        header = ["path", *Estimate._fields, "outside", "reason", *groups.header]
        with write_answers(request.out, header) as add:
            for paths, rows, answers in answer_request(run, request):
                for path, row in zip(paths, rows, strict=True):
                    if isinstance(row, int):
                        assert answers is not None
                        cells = [f"{values[row]:.10g}" for values in answers.numbers]
                        reason = OFF_SCALE if answers.off_scale[row] else ""
                    else:
                        cells, reason = [""] * len(Estimate._fields), f"unreadable: {row.cause}"
                        unreadable.append(row)
                    add([str(path), *cells, "yes" if reason else "no", reason, *groups.cells(path)])
                    count, off_scale = count + 1, off_scale + (reason == OFF_SCALE)
        say_unreadable(unreadable)
        if off_scale:
            say(
                f"{off_scale} pictures are off the run's scale, so no interval is promised for them."
            )
        self.describe(run)
        say(f"Wrote {count} rows to {request.out}")
        return len(unreadable)
