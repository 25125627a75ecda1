"""How the error of the estimates falls with T, for both kinds of mask, on a trained run.

python benchmarks/sample_error.py runs/abn_fast
"""

import argparse
from pathlib import Path

import numpy as np

import babn_jax as babn
from babn_jax.console import show_table
from babn_jax.files import write_bytes, write_json
from babn_jax.process import set_up
from babn_jax.report.charts import draw_lines, panels, png
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.pictures.examples import evaluation_examples

COUNTS = (5, 7, 10, 20, 50)
REFERENCE_SAMPLES = 1000
SEEDS = 4


def with_masks(run: Classifier, masks: str) -> Classifier:
    """The perception branch answers, so that no switch of branch blurs the errors."""
    config = run.config.replace({"predict.masks": masks, "predict.rule": "perception"})
    return Classifier(
        run.settings.model_copy(update={"config": config}), run.variables, run.gates.stored
    )


def measure(run: Classifier, images: np.ndarray) -> dict[str, dict[str, list[float]]]:
    """Errors against many more samples."""
    truth = with_masks(run, "stratified").predict(images, REFERENCE_SAMPLES, seed=SEEDS)
    results = {}
    for masks in ("independent", "stratified"):
        sampler = with_masks(run, masks)
        tries = [
            [sampler.predict(images, count, seed) for seed in range(SEEDS)] for count in COUNTS
        ]
        results[masks] = {
            "probabilities": [
                float(np.sqrt(np.mean([((one.probs - truth.probs) ** 2).sum(1) for one in some])))
                for some in tries
            ],
            "mutual information": [
                float(
                    np.mean([np.abs(one.epistemic - truth.epistemic) for one in some])
                    / truth.epistemic.mean()
                )
                for some in tries
            ],
            "labels changed": [
                float(np.mean([one.label != truth.label for one in some])) for some in tries
            ],
        }
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--data")
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("runs/sample_error"))
    options = parser.parse_args()
    set_up()
    run = babn.load(options.workdir)
    examples, _ = evaluation_examples(run, options.workdir, options.data)
    results = measure(
        run, examples.inputs[np.random.default_rng(0).permutation(len(examples))[: options.images]]
    )
    rows = [
        [f"{masks}, {what}", *(f"{value:.4f}" for value in values)]
        for masks in results
        for what, values in results[masks].items()
    ]
    show_table(["T", *map(str, COUNTS)], rows)
    goal = results["independent"]["probabilities"][-1]
    enough = np.array(COUNTS)[np.array(results["stratified"]["probabilities"]) <= goal]
    print(f"Stratified masks match {COUNTS[-1]} independent samples at T = {enough.tolist()}.")
    row = panels(2)
    for axes, (what, label) in zip(
        row,
        {"probabilities": "root mean square error", "mutual information": "relative error"}.items(),
        strict=True,
    ):
        draw_lines(
            axes, {masks: (COUNTS, results[masks][what]) for masks in results}, "samples, T", label
        ).set(title=what, ylim=0)
    write_json(options.out / "sample_error.json", {"samples": COUNTS, **results})
    write_bytes(options.out / "sample_error.png", png(row[0]))
