"""The long CIFAR-100 runs, in slices for a machine that is lent by the minute. Repeating it resumes.

    python benchmarks/accelerator.py --seconds 540 --data cifar100

Each run in turn is trained and evaluated, and its metrics, settings and log are copied to --results.
Other flags go to `babn train`: `--runs abn_resnet --config.train.epochs=60` fits that whole schedule into
less time. A slice must be long enough to calibrate or to evaluate, which start afresh. The exit status is 75
while work remains.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from babn_jax.console import show_table
from babn_jax.files import write_json

ROOT = Path(__file__).parents[1]
MORE_TO_DO = 75
COLUMNS = [
    "run",
    "seconds to compile and train",
    "top-1",
    "top-5",
    "NLL",
    "ECE",
    "top-1, no mirror",
]
MIXED = [
    "--config=abn_strong",
    "--config.model.dropout_rate=0.1",
    "--config.train.epochs=200",
    "--config.train.learning_rate=0.14",
    "--config.train.cutout=0",
    "--config.train.warp=0.2",
    "--config.train.mixup=0.15",
    "--config.train.cutmix=0.35",
    "--config.train.noise=0.1",
]
RUNS = {
    "abn_strong": ["--config=abn_strong"],
    # These two are untuned steps towards 80% and 83%. recipes.py is there to tune them.
    "abn_strong_mixed": MIXED,
    "abn_strong_large": [*MIXED, "--config.model.widths=(128,512,768,768)"],
    "abn_fast": ["--config=abn_fast"],
    "abn_resnet": ["--config=abn_resnet"],
}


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


def publish(workdir: Path, folder: Path) -> None:
    """Copy what the run has so far."""
    if not (workdir / "log.jsonl").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    for path in (workdir / "log.jsonl", *workdir.glob("metrics.json")):
        shutil.copy(path, folder)
    settings = json.loads((workdir / "settings.json").read_text())
    data = settings["config"]["data"]
    data["sources"] = [Path(source).name for source in data["sources"]]  # no local paths
    write_json(folder / "settings.json", settings)


def row(workdir: Path) -> list[str]:
    scores = json.loads((workdir / "metrics.json").read_text())
    seconds = json.loads((workdir / "log.jsonl").read_text().splitlines()[-1])["seconds"]
    figures = "{top1:.2%} {top5:.2%} {nll:.3f} {ece:.3f}".format(**scores).split()
    unmirrored = scores.get("without_mirror", scores)["top1"]
    return [workdir.name, f"{seconds:.0f}", *figures, f"{unmirrored:.2%}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--runs", nargs="+", choices=list(RUNS), default=list(RUNS))
    parser.add_argument("--out", type=Path, default=Path("runs/accelerator"))
    parser.add_argument("--results", type=Path, help="by default, results/ under --out")
    parser.add_argument("--ood", help="unfamiliar images for `babn eval`")
    options, train_flags = parser.parse_known_args()
    deadline = time.monotonic() + options.seconds
    eval_flags = ["--ood", options.ood] if options.ood else []
    for name in options.runs:
        workdir = options.out / name
        try:
            # On a finished run this only checks that the flags and the data are the same.
            within(deadline, "train.py", *RUNS[name], *train_flags, "--workdir", workdir)
            if not (workdir / "metrics.json").exists():
                within(deadline, "eval.py", "--workdir", workdir, *eval_flags)
        finally:
            publish(workdir, (options.results or options.out / "results") / name)
        show_table(COLUMNS, [row(workdir)])
