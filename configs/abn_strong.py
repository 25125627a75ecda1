"""`abn_fast`, wider and for longer, aimed at the paper's 78.97% on a tenth of its compute.

    python train.py --config configs/abn_strong.py

It has not been run in full, and its settings are not tuned.
"""

from babn_jax.workflows.presets import load_config

config = load_config("abn_fast").replace(
    {
        "model.widths": (96, 320, 192, 640),
        "train.epochs": 45,
        "train.learning_rate": 0.08,
        "train.shift": 3,
        "train.cutout": 8,
        "train.resolutions": (24, 32, 32),
    }
)
