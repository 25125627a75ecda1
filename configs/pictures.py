"""The default for a folder of pictures: a pretrained ResNet-18 whose two branches are fine-tuned.

    babn train --data photos/ --workdir runs/photos

Pictures are never flipped, and `predict` never crops them: a side or an edge may decide the class.
docs/pictures.md has its time and scores.
"""

from babn_jax.config import IMAGENET_MEAN, IMAGENET_STD, Config, Data, Model, Predict, Train

config = Config(
    model=Model(
        backbone="imagenet_resnet",
        depth=18,
        start_from="timm/resnet18.a1_in1k",
        frozen_trunk=True,
        dropout_rate=0.1,
    ),
    data=Data(
        sources=(),
        calibration=0.1,
        certification=0.2,
        image_size=256,
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
    ),
    train=Train(
        epochs=None,
        steps=150,
        batch_size=32,
        optimizer="adamw",
        learning_rate=3e-3,
        head_learning_rate=5e-3,
        weight_decay=0.01,
        schedule="linear",
        warmup=0.1,
        label_smoothing=0.1,
        balance_classes=True,
        shift=16,
        zoom=0.3,
        padding="reflect",
        flip="none",
    ),
    predict=Predict(samples=10),
)
