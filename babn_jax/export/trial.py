"""Running an exported model in ONNX Runtime, and comparing it with the run that it came from."""

import contextlib
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

from babn_jax.console import quiet
from babn_jax.data.pictures.decoding import UnreadablePicture
from babn_jax.data.pictures.fitting import as_fitted
from babn_jax.data.pictures.reading import fit_all
from babn_jax.data.tables.encoding import Column
from babn_jax.errors import BabnError, describe_failure
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.loading import AnyRun
from babn_jax.tasks.pictures.examples import unlabelled_images
from babn_jax.tasks.pictures.run import PictureRun
from babn_jax.tasks.regression.intervals import Estimate
from babn_jax.tasks.regression.outside import outside_reasons
from babn_jax.tasks.regression.regressor import Regressor
from babn_jax.trust.error_bound import Bound

TOLERANCE = 1e-4
_OWN_PICTURES, _MADE_UP_PICTURES, _ROWS = 24, 4, 200
_NUMBERS = "probs", "entropy", "aleatoric", "epistemic"

Outputs = dict[str, np.ndarray]


def compare(content: bytes, run: AnyRun, bound: Bound | None) -> str:
    """Return what was found, or raise an error if the answers differ."""
    random = np.random.default_rng(0)
    if isinstance(run, Regressor):
        rows = np.stack([_made_up_values(each, random) for each in run.encoding.features], axis=1)
        found = _run(content, rows)
        is_outside = np.array(outside_reasons(run.encoding, run.calibration, rows)) != ""
        _require(np.mean(found["outside"] != is_outside) <= 0.02, "it marks other rows as outside")
        return f"On {_ROWS} made-up rows, {_same_estimates(found, run.estimate(run.encoding.encode(rows)))}"
    own = _own_pictures(run, random)
    pixels = np.concatenate([*own, _made_up_pictures(run, random)])
    found = _run(content, pixels)
    tried = f"{len(own)} of the run's pictures and {_MADE_UP_PICTURES} made-up ones"
    if isinstance(run, Classifier):
        assert bound is not None
        return f"On {tried}, {_same_decisions(found, run, pixels, bound)}"
    return f"On {tried}, {_same_estimates(found, run.answer(as_fitted(pixels)).numbers)}"


def _run(content: bytes, inputs: np.ndarray) -> Outputs:
    try:
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        values = session.run(None, {session.get_inputs()[0].name: inputs})
    except Exception as error:  # its exceptions share no other base
        raise BabnError(
            f"ONNX Runtime cannot run the exported network. {describe_failure(error)}"
        ) from error
    return {output.name: value for output, value in zip(session.get_outputs(), values, strict=True)}


def _require(holds: bool | np.bool, otherwise: str) -> None:
    if not holds:
        raise BabnError(f"The exported network is not kept, because in ONNX Runtime {otherwise}.")


def _same_decisions(found: Outputs, run: Classifier, pixels: np.ndarray, bound: Bound) -> str:
    wanted = run.answer(as_fitted(pixels))
    # Where the branches are about equally sure, rounding may hand the answer to the other one.
    branches = [
        each for each in (wanted.attention_probs, wanted.perception_probs) if each is not None
    ]
    is_tied = (found["branch"] != wanted.branch) & (
        np.abs(found["entropy"] - wanted.entropy) <= TOLERANCE
    )
    gaps = {
        name: np.abs(found[name] - getattr(wanted, name))[~is_tied].max(initial=0)
        for name in _NUMBERS
    }
    _require(gaps["probs"] <= TOLERANCE, f"its probabilities differ by {gaps['probs']:.1e}")
    _require(all(gap <= 10 * TOLERANCE for gap in gaps.values()), "its entropies differ")
    for probs in (wanted.probs, *branches):
        second, first = np.sort(probs, axis=1)[:, -2:].T
        is_tied |= first - second <= 2 * TOLERANCE
    if bound.threshold is not None:
        is_tied |= np.abs(run.gates.doubt(wanted) - bound.threshold) <= TOLERANCE
    far = run.gates.relative_distance(wanted)
    is_tied |= np.isclose([far, run.gates.strangeness(wanted)], 1, rtol=10 * TOLERANCE).any(axis=0)
    is_same = (found["label"] == wanted.label) & (
        found["reason"] == run.gates.reason_numbers(wanted, bound)
    )
    _require((is_same | is_tied).all(), "it makes other decisions")
    return f"ONNX Runtime makes the same decisions, and its probabilities differ by at most {gaps['probs']:.1e}."


def _same_estimates(found: Outputs, wanted: Estimate) -> str:
    # A share of each interval's width, unless that is finer than float32 can be.
    allowed = 10 * TOLERANCE * (wanted.upper - wanted.lower) + TOLERANCE / 10 * np.abs(
        [wanted.lower, wanted.upper]
    ).max(axis=0)
    for name, values in wanted._asdict().items():
        _require(
            (np.abs(found[name] - values) <= allowed + 1e-30).all(),
            f"its '{name}' differs",
        )
    return "ONNX Runtime gives the same estimates."


def _own_pictures(run: PictureRun, random: np.random.Generator) -> list[np.ndarray]:
    """Each as a stack of one. Nothing is downloaded for this."""
    source, pictures = next(iter(run.config.data.sources), ""), []
    if source == "digits" or (source and Path(source).is_absolute()):
        with quiet(), contextlib.suppress(BabnError, OSError):  # the data may have moved
            images = unlabelled_images(run, source)
            for row in random.permutation(len(images))[:_OWN_PICTURES]:
                with contextlib.suppress(UnreadablePicture):
                    pictures.append(fit_all(images[row : row + 1], run.config.data).pixels)
    return pictures


def _made_up_pictures(run: PictureRun, random: np.random.Generator) -> np.ndarray:
    height, width, _ = run.config.data.input_shape
    coarse = (
        random.integers(0, 256, (2 << n, 2 << n, 3), np.uint8) for n in range(_MADE_UP_PICTURES)
    )
    return np.stack([np.asarray(Image.fromarray(each).resize((width, height))) for each in coarse])


def _made_up_values(column: Column, random: np.random.Generator) -> np.ndarray:
    if column.categories is not None:
        return random.integers(-1, len(column.categories), _ROWS).astype(float)
    return np.where(
        random.random(_ROWS) < 0.03, np.nan, random.normal(column.mean, column.scale, _ROWS)
    )
