"""What the runs on pictures share: the forward pass, and how pictures are cut into batches."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Generic, Protocol, TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike

from babn_jax.data.examples import Inputs
from babn_jax.data.pictures.fitting import Fitted, as_fitted, over_pictures
from babn_jax.data.pictures.reading import fit_all
from babn_jax.errors import BabnError
from babn_jax.models.abn import ABN, Outputs, Variables
from babn_jax.models.build import build_for_run
from babn_jax.runs.folder import Settings
from babn_jax.tasks.contract import Run
from babn_jax.tasks.pictures.forward import image_forward
from babn_jax.tasks.pictures.members import mean_outputs
from babn_jax.tasks.pure import Answer, PureFunction
from babn_jax.threads import one_ahead
from babn_jax.uncertainty.evidence import Evidence
from babn_jax.uncertainty.prediction import Sampled
from babn_jax.uncertainty.sampler import Sampler
from babn_jax.uncertainty.sampling import all_samples
from babn_jax.xla.arithmetic import FLOAT32

_BATCH_BYTES = 2**23
_MAX_BATCH, _MORE_FOR_A_QUEUE = 256, 16


class Mapped(Protocol):
    """Answers that have maps."""

    @property
    def evidence_map(self) -> np.ndarray: ...

    @property
    def evidence_std(self) -> np.ndarray: ...


Answers = TypeVar("Answers", bound=Mapped)


def on_pictures(evidence: Evidence, boxes: np.ndarray) -> Evidence:
    """From maps of the model's input to maps that cover each whole picture."""
    return Evidence._make(over_pictures(each, boxes) for each in evidence)


class PictureRun(Run, Generic[Answers]):
    model: ABN

    def __init__(self, settings: Settings, variables: Variables, model: ABN | None = None) -> None:
        """A `model` that takes features makes a run that answers for stored ones."""
        Run.__init__(self, settings, variables)
        self.class_names = settings.class_names
        self.model = model or build_for_run(self.config, self.class_names)
        self._forward = jax.jit(functools.partial(mean_outputs, self.model))

    def forward(self, normalised: ArrayLike) -> Outputs:
        """Run the network once in float32, with dropout off and no temperature. An ensemble
        gives the mean of its members' outputs.

        Args:
            normalised: (N, H, W, 3), after `(pixels / 255 - config.data.mean) / config.data.std`.
        """
        if np.ndim(normalised) != 4 or np.shape(normalised)[-1] != 3:
            raise BabnError(
                f"forward takes normalised images (N, H, W, 3), not {np.shape(normalised)}."
            )
        return self._forward(self.variables, np.asarray(normalised, np.float32))

    def answer(self, fitted: Fitted, num_samples: int | None = None, seed: int = 0) -> Answers:
        """`predict` for one batch that is already at the model's size."""
        raise NotImplementedError

    def sampler(self, num_samples: int | None = None) -> Sampler[Sampled]:
        """The compiled sampler for T, by default the run's."""
        raise NotImplementedError

    def _as_function(
        self, answer: Callable[[Variables, jax.Array, Sampled], Answer]
    ) -> PureFunction:
        """`answer` is given the pixels and all their samples, in plain float32 operations."""
        sampler, forward = self.sampler(), image_forward(self.model, self.config, FLOAT32)
        count, masks = (
            sampler.num_samples if sampler.has_dropout else None,
            self.config.predict.masks,
        )
        return PureFunction(
            lambda variables, pixels: answer(
                variables, pixels, all_samples(forward, variables, pixels, count, masks)
            ),
            self.variables,
            jax.ShapeDtypeStruct(self.config.data.input_shape, np.uint8),
        )

    def batch_size(self, sampler: Sampler) -> int:
        """Enough to keep every worker busy."""
        one_round, wanted = sampler.tile * sampler.workers, self.pictures_at_once
        return one_round * max(
            1, wanted * (_MORE_FOR_A_QUEUE if sampler.queues else 1) // one_round
        )

    @property
    def pictures_at_once(self) -> int:
        return int(np.clip(_BATCH_BYTES // math.prod(self.config.data.input_shape), 1, _MAX_BATCH))

    def batches(self, images: Inputs, sampler: Sampler) -> Iterator[Fitted]:
        """Each is read while the one before it is answered for."""

        def read(start: int) -> Fitted:
            part = images[start : start + size]
            return (
                as_fitted(np.asarray(part))
                if self.model.takes_features
                else fit_all(part, self.config.data)
            )

        size = self.batch_size(sampler)
        return one_ahead(read, range(0, len(images), size))
