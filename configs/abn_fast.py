"""A wide, shallow Bayesian ABN on a short recipe, for CIFAR-100 within an hour on two cores.

    python train.py --config configs/abn_fast.py

docs/results.md has its time and scores.
"""

from babn_jax.config import Config, Data, Model, Predict, Train

config = Config(
    model=Model(
        backbone="shallow",
        widths=(64, 256, 384, 384),
        pooled_attention=True,
        whitening_floor=0.03,
        dropout_rate=0.2,
    ),
    data=Data(sources=("cifar100",), calibration=0.02, certification=0.03),
    train=Train(
        epochs=12,
        batch_size=768,
        optimizer="muon",
        learning_rate=0.19,
        head_learning_rate=0.006,
        momentum=0.6,
        weight_decay=0.1,
        schedule="linear",
        warmup=0.02,
        label_smoothing=0.1,
        shift=2,
        noise=0.08,
        padding="reflect",
        flip="alternating",
        resolutions=(16, 24, 24, 32, 32),
        precision="bfloat16",
    ),
    predict=Predict(samples=10, rule="mean"),
)
