"""A trained regressor, as Python users meet it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

import numpy as np
from jax.tree_util import Partial
from numpy.typing import ArrayLike

from babn_jax.data.splits import Splits
from babn_jax.data.tables.encoding import categories
from babn_jax.errors import BabnError, some
from babn_jax.metrics import conformal_quantile, mixture_nll
from babn_jax.models.abn import Variables
from babn_jax.models.build import build_regressor
from babn_jax.models.contract import Arrays, Gaussians
from babn_jax.runs.folder import Settings
from babn_jax.tasks.contract import Run
from babn_jax.uncertainty.decomposition import GaussianUncertainty, decompose_gaussian
from babn_jax.uncertainty.moments import Moments
from babn_jax.uncertainty.sampler import Sampler

COVERAGE = 0.95
_NORMAL_95 = 1.959964
_MAX_CALIBRATION_ROWS = 5000
_MIN_TILE = 128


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


class Regressor(Run):
    """What `load` returns for a run on a table.

    Attributes:
        config: The settings that it was trained with.
        encoding: How the table's columns become the network's inputs.
        model: The Linen module.
        variables: Its weights. Assign others, and `predict` uses those.
    """

    def __init__(self, settings: Settings, variables: Variables, calibration: Arrays) -> None:
        super().__init__(settings, variables)
        assert settings.encoding is not None
        self.encoding, self.calibration = settings.encoding, calibration
        self.model = build_regressor(self.config.model)
        self._samplers: dict[int, Sampler[Gaussians]] = {}

    def predict(
        self,
        table: Mapping[str, ArrayLike] | ArrayLike,
        num_samples: int | None = None,
        seed: int = 0,
    ) -> Estimate:
        """Predict the target, with its deviations and its 95% interval.

        Args:
            table: A dict or data frame of columns, or an array (N, features) in their order.
            num_samples: T. By default it is the run's.
            seed: Seeds the masks. A row's answer does not depend on the other rows.
        """
        features = self.encoding.features
        names = [column.name for column in features]
        if hasattr(table, "keys"):  # a data frame is not a `Mapping`
            given = cast(Mapping[str, ArrayLike], table)
        elif (rows := np.asarray(table)).ndim == 2 and rows.shape[1] == len(names):
            given = dict(zip(names, rows.T, strict=True))
        else:
            raise BabnError(
                f"predict takes rows of {len(names)} values ({some(names, 20)}), not {rows.shape}."
            )
        if missing := [name for name in names if name not in given]:
            raise BabnError(f"The table has no column {some(map(repr, missing))}.")
        columns = {
            column.name: categories(given[column.name])
            if column.categories
            else np.asarray(given[column.name], float)
            for column in features
        }
        return self.estimate(self.encoding.encode(columns), num_samples, seed)

    def estimate(
        self, inputs: ArrayLike, num_samples: int | None = None, seed: int = 0
    ) -> Estimate:
        """Predict for rows that are already encoded."""
        inputs = np.asarray(inputs)
        if not len(inputs):
            raise BabnError("predict needs at least one row.")
        parts = self._sampler(num_samples).summarise(inputs, seed, _UNCHANGED, _POOL_MEMBERS)
        mean, _, aleatoric, epistemic = (np.asarray(part, np.float64) for part in parts)
        aleatoric = self._noise(aleatoric)
        target, spread = self.encoding.target, self.calibration.get("spread", 1.0)
        mean = target.mean + target.scale * mean
        aleatoric, epistemic = target.scale * spread * np.sqrt([aleatoric, epistemic])
        half_width = self.calibration.get("half_width", _NORMAL_95) * np.hypot(aleatoric, epistemic)
        return Estimate(mean, aleatoric, epistemic, mean - half_width, mean + half_width)

    def mixture(self, inputs: ArrayLike, num_samples: int | None = None) -> Mixture:
        """The predicted distribution for rows that are already encoded."""
        inputs = np.asarray(inputs)
        sampled = self._sampler(num_samples).samples(inputs, seed=0)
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
        notes = []
        if "half_width" not in self.calibration:
            notes.append("The intervals are not calibrated: that needs at least 19 held-out rows.")
        if (
            not self.config.model.dropout_rate
            and len(self.mixture(self._blank_row[None]).means) == 1
        ):
            notes.append("This model has no dropout and one member, so epistemic is 0.")
        return notes

    def _noise(self, variances: np.ndarray) -> np.ndarray:
        """A network trained on squared error has one noise level, that of its training residuals."""
        return (
            np.full_like(variances, self.calibration["noise"])
            if "noise" in self.calibration
            else variances
        )

    @property
    def _blank_row(self) -> np.ndarray:
        return np.zeros(self.encoding.width, np.float32)

    def _sampler(self, num_samples: int | None) -> Sampler[Gaussians]:
        count, masks = self.count_samples(num_samples), self.config.predict.masks
        if count not in self._samplers:
            forward = cast(Callable[..., Gaussians], self.model.apply)
            self._samplers[count] = Sampler(
                forward, self.variables, self._blank_row, count, masks, min_tile=_MIN_TILE
            )
        self._samplers[count].use(self.variables)
        return self._samplers[count]


def calibrate_intervals(run: Regressor, splits: Splits) -> Arrays:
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


def _pool_members(moments: Moments[Gaussians]) -> GaussianUncertainty:
    """The law of total variance, applied to the members and to each one's dropout samples."""
    between = decompose_gaussian(moments.mean.means.T, moments.mean.variances.T)
    within = moments.variance.means.mean(axis=1)
    return between._replace(total=between.total + within, epistemic=between.epistemic + within)


_UNCHANGED, _POOL_MEMBERS = Partial(lambda outputs: outputs), Partial(_pool_members)
