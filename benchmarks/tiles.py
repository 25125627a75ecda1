"""The default picture model on inspection photos, in five folds by group, beside two baselines.

    python benchmarks/tiles.py FOLDER

FOLDER holds photos/CLASS/, masks/CLASS/ under the same names, and groups.csv with path,label,group.
The class `good` has no defect. Each fold trains on bare folders, as a user would. The baselines are
Grad-CAM on the same network, and a logistic regression on the same trunk's pooled features.
"""

import argparse
import ast
import csv
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold

import babn_jax as babn
from babn_jax.console import console, show_table
from babn_jax.data.examples import Examples
from babn_jax.data.pictures.fitting import over_pictures
from babn_jax.data.pictures.reading import PictureFiles, fit_all
from babn_jax.files import write_json
from babn_jax.models.layers import Mode
from babn_jax.tasks.pictures.features import Extractor
from babn_jax.tasks.pictures.masks import enlarged, mask_scores, match_masks, read_masks
from babn_jax.uncertainty.sampler import join

GOOD = "good"


class Answers(NamedTuple):
    probs: np.ndarray
    maps: np.ndarray


def train_on(paths: np.ndarray, config: babn.Config) -> babn.Classifier:
    with tempfile.TemporaryDirectory() as folder:
        for path in map(Path, paths):
            link = Path(folder, "photos", path.parent.name, path.name)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
        return babn.train(config.replace({"data.sources": f"{folder}/photos"}), Path(folder, "run"))


def grad_cam(run: babn.Classifier, features: np.ndarray, good: int) -> np.ndarray:
    @jax.jit
    def one(variables: Any, features: jax.Array) -> jax.Array:
        tokens = run.model.apply(variables, features[None], Mode(), method="trunk_features")

        def any_defect(patches: jax.Array) -> jax.Array:
            outputs = run.model.apply(
                variables, tokens._replace(patches=patches), Mode(), method="branches"
            )
            (logits,) = outputs.attention_logits + outputs.perception_logits
            return jax.nn.logsumexp(logits, where=np.arange(len(logits)) != good) - logits[good]

        weights = jax.grad(any_defect)(tokens.patches).mean(axis=(0, 1, 2))
        return jax.nn.relu(tokens.patches[0] @ weights)

    variables = jax.device_put(run.variables)
    return np.stack([one(variables, each) for each in features])


def linear_probe(train: np.ndarray, labels: np.ndarray, test: np.ndarray, good: int) -> Answers:
    """On the class token and the mean patch. Its map is the patches' share of the logits."""

    def pooled(tokens: np.ndarray) -> np.ndarray:
        return np.hstack([tokens[:, 0, 0], tokens[:, 0, 1:].mean(axis=1, dtype=np.float32)])

    rows = pooled(train)
    mean, scale = rows.mean(axis=0), rows.std(axis=0)
    probe = LogisticRegression(C=0.1, class_weight="balanced", max_iter=500).fit(
        (rows - mean) / scale, labels
    )
    width, side = test.shape[-1], round((test.shape[2] - 1) ** 0.5)
    against_good = np.delete(probe.coef_ - probe.coef_[good], good, axis=0) / scale
    maps = ((test[:, 0, 1:] - mean[width:]) @ np.float32(against_good[:, width:].T)).max(axis=-1)
    return Answers(probe.predict_proba((pooled(test) - mean) / scale), maps.reshape(-1, side, side))


def cross_validate(folder: Path, config: babn.Config) -> dict[str, dict[str, float]]:
    with (folder / "groups.csv").open() as file:
        rows = list(csv.DictReader(file))
    paths = np.array([str((folder / row["path"]).resolve()) for row in rows])
    names, labels = np.unique([row["label"] for row in rows], return_inverse=True)
    good, groups = names.tolist().index(GOOD), [row["group"] for row in rows]
    folds = list(StratifiedGroupKFold(5, shuffle=True, random_state=0).split(paths, labels, groups))
    results, features = [], None
    for train, test in folds:
        run = train_on(paths[train], config)
        if features is None:  # the trunk is the same in every fold
            files = PictureFiles(paths, run.config.data)
            features = np.asarray(
                Extractor(run.model, run.variables, run.config)(Examples(files, labels)).inputs
            )
            boxes = fit_all(files, run.config.data).boxes
        model = run.model.clone(takes_features=True)
        run = babn.Classifier(run.settings, run.variables, run.gates.stored, model)
        answer = run.answer_all(features[test])
        ways = {
            "babn-jax": Answers(answer.probs, answer.evidence_map),
            "the same, with Grad-CAM": Answers(answer.probs, grad_cam(run, features[test], good)),
        }
        if not config.model.tuned_blocks:
            ways["linear probe"] = linear_probe(
                features[train], labels[train], features[test], good
            )
        results.append(ways)

    order = np.concatenate([test for _, test in folds])
    labels, masks = labels[order], read_masks(match_masks(folder / "masks", paths[order], names))

    def scores(answers: Answers) -> dict[str, float]:
        doubt, maps = -answers.probs[:, good], over_pictures(answers.maps, boxes[order])
        return {
            "top1": babn.metrics.top_k(answers.probs, labels),
            "balanced": babn.metrics.balanced_accuracy(answers.probs, labels),
            "auroc": babn.metrics.auroc(doubt[labels == good], doubt[labels != good]),
            **mask_scores(masks.values(), (enlarged(maps[row]) for row in masks)),
        }

    return {way: scores(answers) for way, answers in join(results).items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--try", dest="changes", type=ast.literal_eval, default={}, help="config changes, as a dict"
    )
    parser.add_argument("--out", type=Path, default=Path("runs/tiles.json"))
    options = parser.parse_args()
    babn.set_up(split_cpu=True)
    console.quiet = True
    results = cross_validate(
        options.folder, babn.load_config("pictures").replace({"data.good": GOOD} | options.changes)
    )
    console.quiet = False
    write_json(options.out, results)
    show_table(
        ["", "top-1", "balanced", "defect or not, AUROC", "pointing", "pixel AUROC"],
        [[way, *(f"{value:.3f}" for value in scores.values())] for way, scores in results.items()],
    )
