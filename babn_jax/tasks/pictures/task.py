"""The parts of a `Task` that are the same for all runs on pictures."""

from pathlib import Path

import jax

from babn_jax.config import DEPENDENTS, Config
from babn_jax.errors import BabnError
from babn_jax.models.abn import Variables
from babn_jax.models.build import picture_backbone
from babn_jax.models.inputs import one_picture
from babn_jax.tasks.pictures.architecture import with_architecture
from babn_jax.tasks.pictures.run import PictureRun


class PictureTask:
    splits_batches = True

    def complete(self, config: Config, workdir: Path) -> Config:
        return with_architecture(config, workdir)

    def check(self, config: Config) -> None:
        model = config.model
        picture_backbone(model)
        if model.frozen_trunk and model.dropout_sites == "everywhere" and model.dropout_rate:
            raise BabnError(
                "Bad config: a frozen trunk trains without dropout, so model.dropout_sites cannot "
                "be 'everywhere'. Set it to 'branches', or set model.frozen_trunk=False."
            )

    def unused_settings(self, config: Config) -> dict[str, str]:
        unused = dict.fromkeys(
            (
                "model.learn_noise",
                "data.gap_points",
                "data.time",
                "data.kinds",
                "data.target_scale",
                "predict.distance_variance",
            ),
            "pictures",
        )
        if config.model.frozen_trunk:
            unused |= dict.fromkeys(
                ("train.resolutions", "train.mixup", "train.cutmix"), "a frozen trunk"
            )
        else:
            unused |= dict.fromkeys(
                ("train.views", "model.tuned_blocks"), "a trunk that is not frozen"
            )
        if picture_backbone(config.model).wiring.light_branches:
            unused["train.positive_map"] = "a map of patches, which is always upright"
        if not config.model.attention:
            unused |= dict.fromkeys(DEPENDENTS["model.attention"], "a model without attention")
        return unused

    def example_input(self, run: PictureRun) -> jax.ShapeDtypeStruct:
        return one_picture(run.config.data)

    def check_network(self, run: PictureRun, shapes: Variables) -> None:
        from babn_jax.tasks.pictures.step import check_trainable

        check_trainable(run.model, run.config, shapes)
