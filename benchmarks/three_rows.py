"""The paper's table on one equal budget: ResNet, ABN and Bayesian ABN. Repeating it resumes.

    python benchmarks/three_rows.py runs/three_rows

The default is ResNet-20 with the paper's dropout, for two epochs of a short recipe. Flags after
the folder go to `babn train`.
"""

import sys
from pathlib import Path

from methods import babn

SHORT = [
    "--config=abn_fast",
    "--config.model.backbone=resnet",
    "--config.model.depth=20",
    "--config.model.dropout_rate=0.3",
    "--config.train.epochs=2",
    "--config.train.batch_size=128",
    "--config.train.learning_rate=0.06",
    "--config.train.label_smoothing=0",
    "--config.train.resolutions=()",
    "--config.train.precision=auto",
    "--config.data.certification=0.02",
    "--config.train.noise=0",
]
AS_IN_THE_PAPER = ["--config.train.positive_map=False", "--config.predict.rule=entropy"]
ROWS = {
    "resnet": ["--config.model.attention=False", "--config.model.dropout_rate=0"],
    "abn": [*AS_IN_THE_PAPER, "--config.model.dropout_rate=0"],
    "bayesian_abn": AS_IN_THE_PAPER,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    commands = [
        ["train", *SHORT, *sys.argv[2:], *flags, "--workdir", folder / name]
        for name, flags in ROWS.items()
    ]
    commands.append(
        ["compare", *(folder / name for name in ROWS), "--out", folder / "comparison.html"]
    )
    for command in commands:
        babn(*command)
