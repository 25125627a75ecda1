"""Choosing the images that are worth a look."""

from collections.abc import Sequence

import numpy as np

from babn_jax.data.examples import Examples, Inputs
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.pictures.cards import Card, name_of, strip, top_rows
from babn_jax.uncertainty.prediction import Prediction


def galleries(
    run: Classifier, prediction: Prediction, examples: Examples, num_samples: int
) -> dict[str, list[Card]]:
    labels, guesses, good = examples.targets, prediction.label, run.model.good
    chance = np.random.default_rng(0).random(len(labels))
    if good is None:
        first = {"A random few": top_rows(chance)}
    else:
        first = {
            "Defects that it found": top_rows(chance, (labels != good) & (guesses != good)),
            "Defects that it called good": top_rows(
                prediction.confidence, (labels != good) & (guesses == good)
            ),
            "Good parts": top_rows(chance, labels == good),
        }
    chosen = first | {
        "Confident mistakes": top_rows(prediction.confidence, guesses != labels),
        "Most epistemic: the samples disagree": top_rows(prediction.epistemic),
        "Most aleatoric: every sample is unsure": top_rows(prediction.aleatoric),
        "The branches disagree": top_rows(prediction.confidence, prediction.branches_disagree),
    }
    # Only these few need their maps.
    rows, names = np.unique(np.concatenate(list(chosen.values()))), run.class_names
    pictures = examples.inputs[rows]
    answers = run.answer_all(pictures, num_samples)
    cards = {
        row: card(pictures, answers, place, names, name_of(examples, row), names[labels[row]])
        for place, row in enumerate(rows)
    }
    return {title: [cards[row] for row in shown] for title, shown in chosen.items()}


def card(
    pictures: Inputs,
    prediction: Prediction,
    row: int,
    class_names: Sequence[str],
    name: str,
    truth: str = "",
) -> Card:
    details = (
        f"{prediction.probs[row].max():.0%} sure; aleatoric {prediction.aleatoric[row]:.3f}, "
        f"epistemic {prediction.epistemic[row]:.3f}"
    )
    return Card(
        strip(pictures, prediction, row), class_names[prediction.label[row]], truth, details, name
    )
