"""`abn_fast` made wider, longer and more regularised: the paper's scores on a tenth of its compute.

    python train.py --config configs/abn_strong.py

It holds no images out for the error bound. docs/results.md has its time and scores.
"""

from babn_jax import load_config

config = load_config("abn_fast").replace(
    {
        "model.widths": (64, 320, 512, 512),
        "model.whitening_floor": 0.1,
        "model.dropout_rate": 0.3,
        "data.calibration": 0.05,
        "data.certification": 0,
        "train.epochs": 45,
        "train.learning_rate": 0.22,
        "train.weight_decay": 2,
        "train.label_smoothing": 0.05,
        "train.shift": 3,
        "train.jitter": 0.4,
        "train.cutout": 9,
        "train.noise": 0,
        "predict.mirror": True,
    }
)
