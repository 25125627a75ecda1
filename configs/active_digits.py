"""A small, quick learner for simulated labelling of the digits.

    babn simulate --data digits

Each round trains afresh for `train.steps` steps. The calibration part serves as validation data.
"""

from babn_jax.config import Config, Data, Model, Predict, Train

config = Config(
    model=Model(backbone="shallow", widths=(12, 24, 12, 32), dropout_rate=0.1),
    data=Data(sources=("digits",), calibration=0.15),
    train=Train(
        epochs=None,
        steps=120,
        batch_size=32,
        optimizer="muon",
        learning_rate=0.1,
        head_learning_rate=0.015,
        momentum=0.6,
        weight_decay=0.1,
        schedule="linear",
        label_smoothing=0.05,
        shift=2,
        flip="none",
    ),
    predict=Predict(samples=10),
)
