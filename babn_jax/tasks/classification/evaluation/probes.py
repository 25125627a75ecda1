"""Checks that need new forward passes, on a small subset: damaged images, and masked ones."""

import numpy as np
from PIL import Image, ImageFilter

from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.contract import Results

NOISE = (0.04, 0.08, 0.16)  # deviation, as a share of the brightness range
BLUR = (0.015, 0.03, 0.06)  # deviation, as a share of the image's side
_MASK_STEPS = 6


def subset(count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[: np.clip(count // 15, 8, 100)])


def under_damage(
    run: Classifier, images: np.ndarray, labels: np.ndarray, num_samples: int
) -> Results:
    """Accuracy and mean uncertainty as noise and blur rise."""
    noise = np.random.default_rng(0).normal(0, 255, images.shape)

    def measure(level: float, damaged: np.ndarray) -> dict[str, float]:
        answer = run.predict(damaged, num_samples)
        means = {name: float(getattr(answer, name).mean()) for name in ("entropy", "epistemic")}
        return {"level": level, "top1": float(np.mean(answer.label == labels)), **means}

    clean = measure(0, images)
    return {
        "count": len(images),
        "noise": [
            clean,
            *(
                measure(level, (images + level * noise).clip(0, 255).astype(np.uint8))
                for level in NOISE
            ),
        ],
        "blur": [clean, *(measure(level, _blur(images, level)) for level in BLUR)],
    }


def map_faithfulness(
    run: Classifier, images: np.ndarray, maps: np.ndarray, guesses: np.ndarray
) -> Results:
    """The mean probability of the guess as pixels are deleted, or inserted, in each map's order.

    Hidden pixels show a heavily blurred copy. A faithful map has a low deletion score and a high
    insertion score (Petsiuk et al., arXiv 1806.07421).
    """
    side, blurred = images.shape[1], _blur(images, 0.25)
    offsets = np.linspace(-1, 1, maps.shape[1], dtype=np.float32)
    rivals = {
        "attention": maps,
        "random": np.random.default_rng(0).random(maps.shape, np.float32),
        "centred": np.broadcast_to(-np.hypot(offsets[:, None], offsets), maps.shape),
    }

    def mean_probability(ranks: np.ndarray, top: np.ndarray, rest: np.ndarray) -> float:
        shares = (np.arange(_MASK_STEPS) + 0.5) / _MASK_STEPS
        mixed = np.concatenate([np.where(ranks < share * side**2, top, rest) for share in shares])
        probs = run.predict_without_dropout(mixed).probs
        return float(probs[np.arange(len(mixed)), np.tile(guesses, _MASK_STEPS)].mean())

    scores = {}
    for name, coarse in rivals.items():
        fine = np.stack(
            [
                np.asarray(Image.fromarray(one).resize((side, side), Image.Resampling.BILINEAR))
                for one in coarse
            ]
        )
        ranks = np.argsort(np.argsort(-fine.reshape(len(fine), -1))).reshape(*fine.shape, 1)
        scores[name] = {
            "deletion": mean_probability(ranks, blurred, images),
            "insertion": mean_probability(ranks, images, blurred),
        }
    return {"count": len(images), "scores": scores}


def _blur(images: np.ndarray, level: float) -> np.ndarray:
    blur = ImageFilter.GaussianBlur(level * images.shape[1])
    return np.stack([np.asarray(Image.fromarray(image).filter(blur)) for image in images])
