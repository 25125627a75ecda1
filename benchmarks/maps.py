"""Deletion and insertion for a trained classifier, as `babn eval` scores them, without the rest of it.

python benchmarks/maps.py runs/abn_fast
"""

import argparse
from pathlib import Path

import numpy as np

import babn_jax as babn
from babn_jax.console import say, show_table
from babn_jax.files import write_json
from babn_jax.tasks.classification.evaluation.probes import map_faithfulness

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/maps.json"))
    options = parser.parse_args()
    babn.set_up()
    run = babn.load(options.workdir)
    pictures = babn.evaluation_examples(run, options.workdir).examples.inputs
    # The guesses only choose the pictures, and only where there is a good class.
    guesses = np.zeros(len(pictures)) if run.model.good is None else run.predict(pictures).label
    results = map_faithfulness(run, pictures, guesses, run.count_samples())
    write_json(options.out, results)
    rows = [
        [name, *(f"{score:.3f}" for score in scores.values())]
        for name, scores in results["scores"].items()
    ]
    rows += [
        [
            f"gain over {rival}",
            *("{value:.3f} ({low:.3f} to {high:.3f})".format(**gain) for gain in gains.values()),
        ]
        for rival, gains in results["gain_over"].items()
    ]
    show_table([f"{results['count']} pictures", "deletion", "insertion"], rows)
    say(results["verdict"])
