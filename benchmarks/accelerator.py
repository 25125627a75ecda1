"""The long CIFAR-100 runs, in slices for a machine that is lent by the minute. Repeating it resumes.

    python benchmarks/accelerator.py --seconds 540 --data cifar100

Each preset in turn is trained and evaluated. Other flags go to `babn train`. The exit status is 75
while work remains.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
MORE_TO_DO = 75


def within(deadline: float, script: str, *flags: object) -> None:
    process = subprocess.Popen([sys.executable, ROOT / script, *map(str, flags)])
    try:
        status = process.wait(max(0, deadline - time.monotonic()))
    except subprocess.TimeoutExpired:
        process.terminate()  # training saves a checkpoint before it stops
        process.wait()
        status = MORE_TO_DO
    if status:
        sys.exit(status)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--presets", nargs="+", default=["abn_strong", "abn_fast", "abn_resnet"])
    parser.add_argument("--out", type=Path, default=Path("runs"))
    options, train_flags = parser.parse_known_args()
    deadline = time.monotonic() + options.seconds
    for preset in options.presets:
        workdir = options.out / preset
        if not (workdir / "metrics.json").exists():
            within(deadline, "train.py", "--config", preset, "--workdir", workdir, *train_flags)
            within(deadline, "eval.py", "--workdir", workdir)
