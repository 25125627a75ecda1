"""The demo: a small Bayesian ABN on the embedded digits, in about a minute on two cores.

babn train --config quickstart
"""

from babn_jax.config import Config, Data, Model, Train

config = Config(
    model=Model(backbone="shallow", widths=(16, 32, 32, 64), dropout_rate=0.1),
    data=Data(sources=("digits",), calibration=0.06, certification=0.12),
    train=Train(
        epochs=14,
        batch_size=64,
        optimizer="muon",
        learning_rate=0.1,
        head_learning_rate=0.01,
        momentum=0.6,
        weight_decay=0.1,
        schedule="linear",
        warmup=0.02,
        label_smoothing=0.05,
        shift=2,
        flip="none",
    ),
)
