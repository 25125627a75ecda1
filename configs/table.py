"""The default for a table: dropout MLPs that learn a mean and a variance.

    babn train --data measurements.csv --target strength --workdir runs/strength

docs/regression.md has its scores on the UCI sets.
"""

from babn_jax.config import Config, Data, Model, Predict, Train

config = Config(
    model=Model(backbone="mlp", widths=(64, 64), members=5, dropout_rate=0.01, activation="silu"),
    data=Data(sources=(), calibration=0.1, test=0.1),
    train=Train(
        epochs=None,
        steps=4000,
        batch_size=64,
        optimizer="adamw",
        learning_rate=0.01,
        weight_decay=0.01,
        schedule="linear",
        warmup=0.02,
        keep_best=True,
    ),
    predict=Predict(samples=20),
)
