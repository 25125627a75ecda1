"""`abn_fast`, wider and for longer, aimed at the paper's CIFAR-100 scores on a tenth of its compute.

    python train.py --config configs/abn_strong.py

It holds no images out for the error bound. docs/results.md has its time and scores, which fall short.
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
        "train.label_smoothing": 0.03,
        "train.shift": 3,
        "train.cutout": 8,
        "predict.samples": 20,
        "predict.rule": "mean",
        "predict.mirror": True,
    }
)
