"""The default for a folder of pictures: two small branches on the patches of a frozen DINOv2.

    babn train --data photos/ --workdir runs/photos

Pictures are never flipped, cropped or squeezed: a side, an edge or a shape may decide the class.
docs/pictures.md has its time and scores.
"""

from babn_jax.config import IMAGENET_MEAN, IMAGENET_STD, Config, Data, Model, Predict, Train

config = Config(
    model=Model(
        backbone="vit",
        depth=12,
        widths=(384, 1536),
        start_from="facebook/dinov2-small",
        frozen_trunk=True,
        dropout_rate=0.3,
        dropout_unit="channel",
    ),
    data=Data(
        sources=(),
        calibration=0.1,
        certification=0.2,
        cross_fit=True,
        image_size=224,
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
    ),
    train=Train(
        epochs=None,
        steps=400,
        batch_size=16,
        optimizer="adamw",
        learning_rate=3e-3,
        head_learning_rate=3e-3,
        weight_decay=1.5,
        schedule="linear",
        warmup=0.1,
        balance_classes=True,
        shift=0,
        shrink=0.2,
        flip="none",
    ),
    predict=Predict(rule="mean", familiar_share=0.87),
)
