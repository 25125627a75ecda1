"""`abn_fast`, wider and for longer, to pass the paper's CIFAR-100 scores on a tenth of its compute.

    python train.py --config configs/abn_strong.py

It holds no images out for the error bound. docs/results.md has its time and scores.
"""

from babn_jax.workflows.presets import load_config

config = load_config("abn_fast").replace(
    {
        "model.widths": (64, 320, 512, 512),
        "model.dropout_rate": 0.3,
        "data.calibration": 0.03,
        "data.certification": 0,
        "train.epochs": 30,
        "train.learning_rate": 0.16,
        "train.label_smoothing": 0.03,  # more leaves errors of calibration that no temperature mends
        "train.shift": 3,
        "train.cutout": 8,
        "predict.samples": 20,
        "predict.rule": "mean",
        "predict.mirror": True,
    }
)
