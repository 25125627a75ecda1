"""The default for going on from a run of small images, such as an imported CIFAR model.

    babn train --start-from runs/imported --data photos/ --workdir runs/tuned

The architecture and the preprocessing come from that run. Dropout is added.
"""

from babn_jax.config import Config, Data, Model, Train

config = Config(
    model=Model(dropout_rate=0.1),
    data=Data(sources=(), calibration=0.1, certification=0.2),
    train=Train(
        epochs=None,
        steps=300,
        batch_size=64,
        optimizer="adamw",
        learning_rate=5e-4,
        head_learning_rate=3e-3,
        weight_decay=0.01,
        schedule="linear",
        warmup=0.1,
        balance_classes=True,
        shift=0,
        shrink=0.15,
        flip="none",
    ),
)
