"""Scoring a run on test data, and writing `metrics.json`, `predictions.csv` and `report.html`."""

import os
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from babn_jax.console import say, show_table
from babn_jax.data.csv_files import write_sheet
from babn_jax.data.examples import Examples
from babn_jax.data.pictures.own_answers import remember_answers_beside
from babn_jax.data.pictures.reading import fit_array
from babn_jax.errors import BabnError
from babn_jax.files import write_json
from babn_jax.process import describe_backend
from babn_jax.runs.folder import METRICS, PREDICTIONS, REPORT, check_output
from babn_jax.tasks.classification.calibration import predict_with_progress
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.classification.decisions import ANSWER_COLUMNS, answer_rows
from babn_jax.tasks.classification.evaluation import probes
from babn_jax.tasks.classification.evaluation.examples import evaluation_examples, unlabelled_images
from babn_jax.tasks.classification.evaluation.galleries import galleries
from babn_jax.tasks.classification.evaluation.report import write_classification_report
from babn_jax.tasks.classification.evaluation.scores import Answers, score, score_unfamiliar
from babn_jax.tasks.loading import load
from babn_jax.tasks.regression.evaluate import evaluate_regression

Location = str | os.PathLike[str]


def evaluate(
    workdir: Location,
    data: Location | None = None,
    num_samples: int | None = None,
    out: Location | None = None,
    ood: Location | None = None,
) -> dict[str, Any]:
    """Evaluate a run, by default on the test part of its own data, and return the metrics.

    Args:
        ood: A source of unfamiliar images, to measure how well each score flags them.
    """
    workdir, out = Path(workdir), Path(out or workdir)
    run, source = load(workdir), None if data is None else str(data)
    check_output(out / PREDICTIONS, [] if source is None else [Path(source)], workdir)
    num_samples = run.config.predict.samples if num_samples is None else num_samples
    if isinstance(run, Classifier):
        results = _evaluate_classifier(
            run, workdir, source, num_samples, out, str(ood) if ood else None
        )
    elif ood:
        raise BabnError("--ood is for image classifiers.")
    else:
        results = evaluate_regression(run, workdir.resolve().name, source, num_samples, out)
    if jax.process_index() == 0:
        write_json(out / METRICS, results)
        for note in results["notes"]:
            say(note)
        say(f"Report: {out / REPORT}")
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices("the report is written")
    return results


def _evaluate_classifier(
    run: Classifier, workdir: Path, source: str | None, num_samples: int, out: Path, ood: str | None
) -> dict[str, Any]:
    examples, notes = evaluation_examples(run, workdir, source)
    strangers = unlabelled_images(run, ood) if ood else None
    began = time.monotonic()
    answers, sampling_seconds = _answer(run, examples.inputs, num_samples, "Sampling", ablate=True)
    results = score(run, answers, examples.targets)
    other = strangers is not None and _answer(run, strangers, num_samples, "Unfamiliar images")[0]
    if jax.process_index() > 0:
        return results
    if other:
        results["unfamiliar"] = score_unfamiliar(run, answers, other)
    if num_samples != run.config.predict.samples:
        notes.append(
            f"The error bound and the conformal sets hold for T = {run.config.predict.samples}, not {num_samples}."
        )

    def pictures(index: np.ndarray) -> np.ndarray:
        return np.stack(
            [fit_array(image, run.config.data) for image in np.asarray(examples.inputs[index])]
        )

    final, few = answers.calibrated, probes.subset(len(examples))
    results["damage"] = probes.under_damage(run, pictures(few), examples.targets[few], num_samples)
    if final.attention_map is not None:
        results["maps"] = probes.map_faithfulness(
            run, pictures(few), final.attention_map[few], final.label[few]
        )
    results |= {
        "samples": num_samples,
        "backend": describe_backend(),
        "notes": [*run.notes, *notes],
    }
    results["data_fingerprint"] = examples.fingerprint()[:16]
    _write_predictions(run, examples, answers, out / PREDICTIONS)
    shown = galleries(final, examples.targets, pictures, run.class_names, examples.names)
    write_classification_report(out / REPORT, workdir.resolve().name, results, shown)
    results["seconds"] = {
        "sampling": round(sampling_seconds, 1),
        "all": round(time.monotonic() - began, 1),
    }
    _show(results)
    return results


def _without_mirror(run: Classifier) -> Classifier:
    """The temperatures stay those that were fitted with the mirror."""
    config = run.config.replace({"predict.mirror": False})
    return Classifier(
        run.settings.model_copy(update={"config": config}), run.variables, run.gates.stored
    )


def _answer(
    run: Classifier, images: Any, num_samples: int, title: str, ablate: bool = False
) -> tuple[Answers, float]:
    """Sample the images once. Several hosts each take a share, and all receive the whole."""
    count, hosts, began = len(images), jax.process_count(), time.monotonic()
    if hosts > 1:
        images = images[
            np.resize(np.arange(count), (hosts, -(-count // hosts)))[jax.process_index()]
        ]
    calibrated, uncalibrated = predict_with_progress(
        run, images, title, num_samples=num_samples, also_uncalibrated=True
    )
    seconds = time.monotonic() - began
    answers = Answers(calibrated, uncalibrated, run.predict_without_dropout(images))
    if ablate and run.config.predict.mirror:
        unmirrored = predict_with_progress(
            _without_mirror(run), images, "Without the mirror", num_samples=num_samples
        )
        answers = answers._replace(unmirrored=unmirrored[0])
    if hosts > 1:
        answers = jax.tree.map(
            lambda x: x[:count], multihost_utils.process_allgather(answers, tiled=True)
        )
    return answers, seconds


def _write_predictions(run: Classifier, examples: Examples, answers: Answers, path: Path) -> None:
    names = range(len(examples)) if examples.names is None else examples.names
    rows = answer_rows(run, answers.calibrated, run.gates.bound(run.config.predict.max_error))
    with write_sheet(path, ["path", *ANSWER_COLUMNS, "true_label"]) as add:
        for name, row, label in zip(names, rows, examples.targets, strict=True):
            add([str(name), *row, run.class_names[label]])
    remember_answers_beside(path)


def _show(results: dict[str, Any]) -> None:
    rows = [
        (name, f"{way['top1']:.2%}", f"{way['top5']:.2%}")
        for name, way in results["ablation"].items()
    ]
    show_table(["answer from", "top-1", "top-5"], rows)
    say(
        f"{results['count']} images, T = {results['samples']}, {results['rule']} rule: top-1 {results['top1']:.2%}, "
        f"top-5 {results['top5']:.2%}, NLL {results['nll']:.3f}, ECE {results['ece']:.3f}, AURC {results['aurc']:.4f}"
    )
    if "without_mirror" in results:
        say(
            "Without the mirror image: top-1 {top1:.2%}, top-5 {top5:.2%}, NLL {nll:.3f}, ECE {ece:.3f}".format(
                **results["without_mirror"]
            )
        )
    if results["decisions"]["error"] is not None:
        say(
            "Accepted {accepted:.1%}, with {error:.1%} of those wrong (bound {max_error:.1%}).".format(
                **results["decisions"]
            )
        )
    if "unfamiliar" in results:
        scores = results["unfamiliar"]["scores"].items()
        show_table(
            ["unfamiliar images, by", "AUROC", "FPR at 95% TPR"],
            [(name, *(f"{v:.3f}" for v in pair.values())) for name, pair in scores],
        )
