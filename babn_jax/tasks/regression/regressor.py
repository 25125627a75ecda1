"""A trained regressor, as Python users meet it."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from babn_jax.console import say
from babn_jax.data.splits import Splits
from babn_jax.data.tables.encoding import categories
from babn_jax.errors import BabnError, some
from babn_jax.metrics import conformal_quantile, mixture_nll
from babn_jax.models.backbones.mlp import Gaussians
from babn_jax.models.build import build_regressor
from babn_jax.runs.folder import Settings
from babn_jax.uncertainty.decomposition import GaussianUncertainty, decompose_gaussian
from babn_jax.uncertainty.sampler import Moments, Sampler

COVERAGE = 0.95
_NORMAL_95 = 1.959964
_MAX_CALIBRATION_ROWS = 5000


class Estimate(NamedTuple):
    """Answers for N rows, in the target's own units. `lower` to `upper` is the 95% interval."""

    mean: np.ndarray
    aleatoric_std: np.ndarray
    epistemic_std: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @property
    def total_std(self) -> np.ndarray:
        return np.hypot(self.aleatoric_std, self.epistemic_std)


class Regressor:
    """What `load` returns for a table."""

    def __init__(
        self, settings: Settings, variables: Any, calibration: dict[str, np.ndarray]
    ) -> None:
        assert settings.encoding is not None
        self.settings, self.config, self.encoding = settings, settings.config, settings.encoding
        self.model, self.variables = build_regressor(self.config.model), variables
        self.calibration = calibration
        self._samplers: dict[int, Sampler] = {}

    def predict(self, table: Any, num_samples: int | None = None, seed: int = 0) -> Estimate:
        """Predict for a dict or data frame of columns, or an array (N, features) in their order."""
        features = self.encoding.features
        names = [column.name for column in features]
        if not hasattr(table, "keys"):
            if np.ndim(table) != 2 or np.shape(table)[1] != len(names):
                raise BabnError(
                    f"predict takes rows of {len(names)} values ({some(names, 20)}), not {np.shape(table)}."
                )
            table = dict(zip(names, np.asarray(table).T, strict=True))
        if missing := [name for name in names if name not in table]:
            raise BabnError(f"The table has no column {some(map(repr, missing))}.")
        columns = {
            column.name: categories(table[column.name])
            if column.categories
            else np.asarray(table[column.name], float)
            for column in features
        }
        return self.estimate(self.encoding.encode(columns), num_samples, seed)

    def estimate(
        self, inputs: np.ndarray, num_samples: int | None = None, seed: int = 0
    ) -> Estimate:
        """Predict for rows that are already encoded."""
        if not len(inputs):
            raise BabnError("predict needs at least one row.")
        parts = self._sampler(num_samples).summarise(inputs, seed, _UNCHANGED, _POOL_MEMBERS)
        mean, _, aleatoric, epistemic = (np.asarray(part, np.float64) for part in parts)
        aleatoric = self._noise(aleatoric)
        target, spread = self.encoding.target, self.calibration.get("spread", 1.0)
        mean = target.mean + target.scale * mean
        deviations = target.scale * spread * np.sqrt([aleatoric, epistemic])
        half_width = self.calibration.get("half_width", _NORMAL_95) * np.hypot(*deviations)
        return Estimate(mean, deviations[0], deviations[1], mean - half_width, mean + half_width)

    def mixture(
        self, inputs: np.ndarray, num_samples: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and variances (T x members, N) of the predicted mixture."""
        sampled = self._sampler(num_samples).samples(inputs, seed=0)
        means, variances = (
            part.swapaxes(1, 2).reshape(-1, len(inputs)).astype(np.float64) for part in sampled
        )
        means, variances = _widen(
            means, self._noise(variances), self.calibration.get("spread", 1.0)
        )
        target = self.encoding.target
        return target.mean + target.scale * means, target.scale**2 * variances

    @property
    def notes(self) -> list[str]:
        notes = []
        if "half_width" not in self.calibration:
            notes.append("The intervals are not calibrated: that needs at least 19 held-out rows.")
        if self.config.model.dropout_rate == 0 and self.config.model.members == 1:
            notes.append("This model has no dropout and one member, so epistemic is 0.")
        return notes

    def _noise(self, variances: np.ndarray) -> np.ndarray:
        """A network trained on squared error has one noise level, that of its training residuals."""
        return (
            np.full_like(variances, self.calibration["noise"])
            if "noise" in self.calibration
            else variances
        )

    def _sampler(self, num_samples: int | None) -> Sampler:
        count = self.config.predict.samples if num_samples is None else num_samples
        if count not in self._samplers:
            row = np.zeros(self.encoding.width, np.float32)
            self._samplers[count] = Sampler(
                self.model.apply,
                self.variables,
                row,
                count,
                self.config.predict.masks,
                min_tile=128,
            )
        return self._samplers[count]


def calibrate_intervals(run: Regressor, splits: Splits) -> dict[str, np.ndarray]:
    """Fit one factor on both deviations, then the intervals' width by split conformal prediction."""
    from scipy.optimize import minimize_scalar

    stored = run.calibration
    if not run.config.model.learn_noise:
        residuals = (
            run.estimate(splits.train.inputs).mean - splits.train.targets
        ) / run.encoding.target.scale
        stored["noise"] = np.asarray(max(np.mean(residuals**2), 1e-6))
    order = np.random.default_rng(run.config.seed).permutation(len(splits.calibration))
    held_out = splits.calibration.take(order[:_MAX_CALIBRATION_ROWS])
    if len(held_out) >= round(COVERAGE / (1 - COVERAGE)):
        mixture = run.mixture(held_out.inputs)
        best = minimize_scalar(
            lambda log_spread: mixture_nll(*_widen(*mixture, np.exp(log_spread)), held_out.targets),
            bounds=(-3, 3),
            method="bounded",
            options={"xatol": 0.01},
        )
        stored["spread"] = np.asarray(np.exp(best.x))
        estimate = run.estimate(held_out.inputs)
        errors = np.abs(held_out.targets - estimate.mean) / estimate.total_std
        stored["half_width"] = np.asarray(conformal_quantile(errors, COVERAGE))
    for note in run.notes:
        say(note)
    return stored


def _widen(means: np.ndarray, variances: np.ndarray, spread: Any) -> tuple[np.ndarray, np.ndarray]:
    centre = means.mean(axis=0)
    return centre + spread * (means - centre), spread**2 * variances


def _pool_members(moments: Moments) -> GaussianUncertainty:
    """The law of total variance, applied to the members and to each one's dropout samples."""
    mean: Gaussians = moments.mean
    between = decompose_gaussian(mean.means.T, mean.variances.T)
    within: jax.Array = moments.variance.means.mean(axis=1)
    return between._replace(total=between.total + within, epistemic=between.epistemic + within)


_UNCHANGED, _POOL_MEMBERS = Partial(lambda outputs: outputs), Partial(_pool_members)
