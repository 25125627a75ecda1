"""The accept-or-review decisions for new pictures, one CSV row each."""

import collections
from collections.abc import Iterator

import numpy as np

from babn_jax.console import say
from babn_jax.data import csv_files
from babn_jax.data.pictures.own_answers import remember_answers
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.contract import PredictRequest
from babn_jax.tasks.pictures.files import answer_request
from babn_jax.trust.error_bound import Bound
from babn_jax.trust.gates import describe_bound
from babn_jax.uncertainty.branches import BRANCH_NAMES
from babn_jax.uncertainty.prediction import Prediction

_NUMBERS = "confidence", "entropy", "aleatoric", "epistemic"
ANSWER_COLUMNS = "label", *_NUMBERS, "branch", "decision", "reason"


def predict_pictures(run: Classifier, request: PredictRequest) -> int:
    """Write the decisions, and return how many files were unreadable."""
    out, max_error, counts = request.out, request.max_error, collections.Counter[str]()
    bound = run.gates.bound(run.config.predict.max_error if max_error is None else max_error)
    with csv_files.write_sheet(out, ["path", *ANSWER_COLUMNS]) as add:
        for paths, problems, prediction in answer_request(run, request):
            rows = iter(answer_rows(run, prediction, bound) if prediction else ())
            for path, problem in zip(paths, problems, strict=True):
                if problem:
                    no_answer = [""] * ANSWER_COLUMNS.index("decision")
                    add([str(path), *no_answer, "review", f"unreadable: {problem.cause}"])
                    counts["unreadable"] += 1
                else:
                    *answer, reason = next(rows)
                    add([str(path), *answer, reason])
                    counts[reason or "accepted"] += 1
    remember_answers(out)
    for note in (*run.notes, describe_bound(bound, run.config.data.certification)):
        say(note)
    say(
        f"Wrote {counts.total()} rows to {out}: "
        + ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
    )
    return counts["unreadable"]


def answer_rows(run: Classifier, prediction: Prediction, bound: Bound) -> Iterator[list[str]]:
    numbers = np.stack([getattr(prediction, name) for name in _NUMBERS], axis=1)
    reasons = run.gates.reasons(prediction, bound)
    for label, values, branch, reason in zip(
        prediction.label, numbers, prediction.branch, reasons, strict=True
    ):
        decision = "review" if reason else "accept"
        yield [
            run.class_names[label],
            *(f"{abs(value):.6f}" for value in values),
            BRANCH_NAMES[branch],
            decision,
            str(reason),
        ]
