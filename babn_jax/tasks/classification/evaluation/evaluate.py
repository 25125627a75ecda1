"""Scoring a classifier, and writing its predictions and its report."""

import functools
import time
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

from babn_jax.console import say, show_table
from babn_jax.data.examples import Examples, Inputs
from babn_jax.data.pictures.guesses import CHECKED, GUESS
from babn_jax.data.pictures.lists import ListedGroups
from babn_jax.data.pictures.reading import fit_all
from babn_jax.process import describe_backend
from babn_jax.runs.arrays import save_arrays
from babn_jax.runs.audits import read_audits
from babn_jax.runs.folder import PER_IMAGE, PREDICTIONS, REPORT, read_seen
from babn_jax.runs.outputs import write_answers
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.classification.decisions import ANSWER_COLUMNS, answer_rows
from babn_jax.tasks.classification.evaluation import probes
from babn_jax.tasks.classification.evaluation.galleries import galleries
from babn_jax.tasks.classification.evaluation.report import shows_top5, write_classification_report
from babn_jax.tasks.classification.evaluation.scores import (
    Answers,
    per_image,
    score,
    score_unfamiliar,
    source_digest,
)
from babn_jax.tasks.contract import EvalRequest, Results
from babn_jax.tasks.pictures.examples import evaluation_examples, listed_groups, unlabelled_images
from babn_jax.tasks.pictures.masks import describe_masks, match_masks, read_masks, score_masks
from babn_jax.uncertainty.prediction import UNCALIBRATED
from babn_jax.xla.ahead import warm_up


def evaluate_classifier(run: Classifier, request: EvalRequest) -> Results:
    workdir, source, num_samples, out, ood, mask_folder = request
    examples, notes = evaluation_examples(run, workdir, source)
    strangers = unlabelled_images(run, ood) if ood else None
    masks = (
        read_masks(match_masks(mask_folder, examples.names, run.class_names))
        if mask_folder
        else None
    )
    began, unmirrored = (
        time.monotonic(),
        _without_mirror(run) if run.config.predict.mirror else None,
    )
    _compile_side_by_side(run, unmirrored, num_samples)
    answers, sampling_seconds = _answer(run, examples.inputs, num_samples, "Sampling", unmirrored)
    results = score(run, answers, examples.targets, _is_evidence(run, workdir, examples))
    other = None
    if strangers is not None:
        other, _ = _answer(run, strangers, num_samples, "Unfamiliar images")
    if jax.process_index() > 0:
        return results
    if other and ood:
        results["unfamiliar"] = score_unfamiliar(run, answers, other) | {
            "source": source_digest(ood)
        }
    if num_samples != run.config.predict.samples:
        notes.append(
            f"The error bound and the conformal sets hold for T = {run.config.predict.samples}, not {num_samples}."
        )

    final, few = answers.calibrated, examples.take(probes.subset(len(examples)))
    pixels = fit_all(few.inputs, run.config.data).pixels
    results["damage"] = probes.under_damage(run, pixels, few.targets, num_samples)
    results["maps"] = probes.map_faithfulness(run, examples.inputs, final.label, num_samples)
    if masks:
        marked = run.answer_all(examples.inputs[np.array(list(masks))], num_samples)
        results["masks"] = score_masks(list(masks.values()), marked.evidence_map)
    results |= {
        "samples": num_samples,
        "backend": describe_backend(),
        "notes": [*run.notes, *notes],
    }
    results["data_fingerprint"] = examples.fingerprint()[:16]
    _write_predictions(run, examples, answers, listed_groups(run, source), out / PREDICTIONS)
    save_arrays(out / PER_IMAGE, per_image(run, answers, examples.targets, other))
    shown = galleries(run, final, examples, num_samples)
    write_classification_report(out / REPORT, workdir.resolve().name, results, shown)
    results["seconds"] = {
        "sampling": round(sampling_seconds, 1),
        "all": round(time.monotonic() - began, 1),
    }
    _show(results)
    return results


def _is_evidence(run: Classifier, workdir: Path, examples: Examples) -> bool:
    """A source of arrays has no record of its images, so its held-out part is known by its labels."""
    held_out = run.gates.held_out
    if examples.digests is None and np.array_equal(
        held_out.labels[held_out.models == 0], examples.targets
    ):
        return True
    parts = ["certification", *["train"] * bool(held_out.models.any())]
    used = read_seen(workdir, *parts) | set(read_audits(run.gates.stored).digests)
    return bool(used) and not used.isdisjoint(examples.content_digests())


def _without_mirror(run: Classifier) -> Classifier:
    """The same run, with the temperatures that were fitted with the mirror image."""
    config = run.config.replace({"predict.mirror": False})
    return Classifier(
        run.settings.model_copy(update={"config": config}), run.variables, run.gates.stored
    )


def _compile_side_by_side(run: Classifier, unmirrored: Classifier | None, num_samples: int) -> None:
    def first_call(of: Classifier, count: int | None) -> None:
        predictor = of.predictor(count)
        predictor(
            np.zeros((predictor.sampler.tile, *of.config.data.input_shape), np.uint8),
            0,
            of.temperature,
        )

    wanted = [(run, num_samples), (run, None), *([(unmirrored, num_samples)] if unmirrored else [])]
    warm_up([functools.partial(first_call, *each) for each in wanted])


def _answer(
    run: Classifier,
    images: Inputs,
    num_samples: int,
    title: str,
    without_mirror: Classifier | None = None,
) -> tuple[Answers, float]:
    """Return the answers, and the seconds spent sampling. Several hosts share the images."""
    count, hosts, began = len(images), jax.process_count(), time.monotonic()
    if hosts > 1:
        images = images[
            np.resize(np.arange(count), (hosts, -(-count // hosts)))[jax.process_index()]
        ]
    temperatures = [run.temperature, UNCALIBRATED]
    calibrated, uncalibrated = run.predict_at_each(images, temperatures, title, num_samples)
    seconds = time.monotonic() - began
    answers = Answers(calibrated, uncalibrated, run.predict_without_dropout(images))
    if without_mirror:
        (unmirrored,) = without_mirror.predict_at_each(
            images, [run.temperature], "Without the mirror", num_samples
        )
        answers = answers._replace(unmirrored=unmirrored)
    if hosts > 1:
        answers = jax.tree.map(
            lambda x: x[:count], multihost_utils.process_allgather(answers, tiled=True)
        )
    return answers, seconds


def _write_predictions(
    run: Classifier, examples: Examples, answers: Answers, groups: ListedGroups, path: Path
) -> None:
    names = range(len(examples)) if examples.names is None else examples.names
    rows = answer_rows(run, answers.calibrated, run.bound())
    with write_answers(
        path, ["path", *ANSWER_COLUMNS, "true_label", GUESS, CHECKED, *groups.header]
    ) as add:
        for name, row, label in zip(names, rows, examples.targets, strict=True):
            add([str(name), *row, run.class_names[label], row[0], "", *groups.cells(str(name))])


def _show(results: Results) -> None:
    tops = {"top1": "top-1"} | ({"top5": "top-5"} if shows_top5(results) else {})
    rows = [
        (name, *(f"{way[top]:.2%}" for top in tops)) for name, way in results["ablation"].items()
    ]
    show_table(["answer from", *tops.values()], rows)
    shares = (
        f"{name} {results[key]:.2%}"
        for key, name in (tops | {"balanced_accuracy": "balanced"}).items()
    )
    say(
        f"{results['count']} images, T = {results['samples']}, {results['rule']} rule: {', '.join(shares)}, "
        f"NLL {results['nll']:.3f}, ECE {results['ece']:.3f}, AURC {results['aurc']:.4f}"
    )
    if "without_mirror" in results:
        say(
            "Without the mirror image: top-1 {top1:.2%}, NLL {nll:.3f}, ECE {ece:.3f}".format(
                **results["without_mirror"]
            )
        )
    if results["decisions"]["error"] is not None:
        say(
            "Accepted {accepted:.1%}, with {error:.1%} of those wrong (bound {max_error:.1%}).".format(
                **results["decisions"]
            )
        )
    if "defects" in results:
        say(
            "Of {count} defects, {called_good} were called good, and {passed} of those were accepted.".format(
                **results["defects"]
            )
        )
    say(results["maps"]["verdict"])
    if "masks" in results:
        say(describe_masks(results["masks"]))
    if "unfamiliar" in results:
        scores = results["unfamiliar"]["scores"].items()
        show_table(
            ["unfamiliar images, by", "AUROC", "FPR at 95% TPR"],
            [(name, *(f"{v:.3f}" for v in pair.values())) for name, pair in scores],
        )
