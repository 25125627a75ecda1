"""From a network's sampled Gaussians to calibrated estimates, for tables and pictures alike."""

from typing import NamedTuple

import numpy as np

from babn_jax.data.examples import Inputs
from babn_jax.data.splits import Splits
from babn_jax.metrics import conformal_quantile, mixture_nll
from babn_jax.models.contract import Arrays, Gaussians
from babn_jax.tasks.contract import Run
from babn_jax.uncertainty.decomposition import GaussianUncertainty, decompose_gaussian
from babn_jax.uncertainty.moments import Moments

COVERAGE = 0.95
_NORMAL_95 = 1.959964
_MAX_CALIBRATION_ROWS = 5000


class Estimate(NamedTuple):
    """Answers for N rows, in the target's own units. Every field is (N,)."""

    mean: np.ndarray
    aleatoric_std: np.ndarray
    """The deviation of the noise in the data."""
    epistemic_std: np.ndarray
    """The deviation of the mean, between members and samples."""
    lower: np.ndarray
    """The lower end of the 95% interval."""
    upper: np.ndarray
    """Its upper end."""

    @property
    def total_std(self) -> np.ndarray:
        """Both deviations together."""
        return np.hypot(self.aleatoric_std, self.epistemic_std)


class Mixture(NamedTuple):
    """A Gaussian for each sample of each member. Both fields are (T x members, N)."""

    means: np.ndarray
    variances: np.ndarray

    def widened(self, factor: float) -> "Mixture":
        centre = self.means.mean(axis=0)
        return Mixture(centre + factor * (self.means - centre), factor**2 * self.variances)


class Estimator(Run):
    """A run that predicts a number. Its network works on a target that is scaled to a deviation of 1."""

    def use_calibration(self, calibration: Arrays) -> None:
        assert self.settings.encoding is not None
        self.encoding, self.calibration = self.settings.encoding, calibration

    def estimate(self, inputs: Inputs, num_samples: int | None = None, seed: int = 0) -> Estimate:
        """Predict for what `Examples.inputs` holds."""
        raise NotImplementedError

    def sample(self, inputs: Inputs, num_samples: int | None) -> Gaussians:
        """The network's outputs, as arrays (T, N, members)."""
        raise NotImplementedError

    def in_own_units(self, parts: GaussianUncertainty) -> Estimate:
        mean, _, aleatoric, epistemic = (np.asarray(part, np.float64) for part in parts)
        aleatoric = self._noise(aleatoric)
        target, spread = self.encoding.target, self.calibration.get("spread", 1.0)
        mean = target.mean + target.scale * mean
        aleatoric, epistemic = target.scale * spread * np.sqrt([aleatoric, epistemic])
        half_width = self.calibration.get("half_width", _NORMAL_95) * np.hypot(aleatoric, epistemic)
        return Estimate(mean, aleatoric, epistemic, mean - half_width, mean + half_width)

    def mixture(self, inputs: Inputs, num_samples: int | None = None) -> Mixture:
        """The predicted distribution."""
        sampled = self.sample(inputs, num_samples)
        means, variances = (
            np.asarray(part, np.float64).swapaxes(1, 2).reshape(-1, len(inputs)) for part in sampled
        )
        spread = float(self.calibration.get("spread", 1.0))
        means, variances = Mixture(means, self._noise(variances)).widened(spread)
        target = self.encoding.target
        return Mixture(target.mean + target.scale * means, target.scale**2 * variances)

    @property
    def notes(self) -> list[str]:
        """What a reader of this run's answers should know."""
        if "half_width" in self.calibration:
            return []
        return ["The intervals are not calibrated: that needs at least 19 held-out rows."]

    def _noise(self, variances: np.ndarray) -> np.ndarray:
        """A network trained on squared error has one noise level, that of its training residuals."""
        return (
            np.full_like(variances, self.calibration["noise"])
            if "noise" in self.calibration
            else variances
        )


def calibrate_intervals(run: Estimator, splits: Splits) -> Arrays:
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
            lambda log_spread: mixture_nll(*mixture.widened(np.exp(log_spread)), held_out.targets),
            bounds=(-3, 3),
            method="bounded",
            options={"xatol": 0.01},
        )
        stored["spread"] = np.asarray(np.exp(best.x))
        estimate = run.estimate(held_out.inputs)
        errors = np.abs(held_out.targets - estimate.mean) / estimate.total_std
        stored["half_width"] = np.asarray(conformal_quantile(errors, COVERAGE))
    return stored


def pool_members(moments: Moments[Gaussians]) -> GaussianUncertainty:
    """The law of total variance, applied to the members and to each one's dropout samples."""
    between = decompose_gaussian(moments.mean.means.T, moments.mean.variances.T)
    within = moments.variance.means.mean(axis=1)
    return between._replace(total=between.total + within, epistemic=between.epistemic + within)
