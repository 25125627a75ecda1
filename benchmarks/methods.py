"""Is the uncertainty worth its cost? Five ways to answer, in one table. Repeating it resumes.

    python benchmarks/methods.py runs/methods --ood cifar10

All have the recipe of `abn_fast` and fitted temperatures. Other flags go to `babn train`. Several
workers keep a GPU busy while others compile.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ONE_BRANCH, NO_DROPOUT = "--config.model.attention=False", "--config.model.dropout_rate=0"
METHODS = {
    "plain": [ONE_BRANCH, NO_DROPOUT],
    "mc_dropout": [ONE_BRANCH],
    "two_branches": [NO_DROPOUT],
    "bayesian_abn": [],
}
BABN = "import sys; from babn_jax.cli.main import main; sys.exit(main())"


def babn(*arguments: object) -> None:
    if status := subprocess.call([sys.executable, "-c", BABN, *map(str, arguments)]):
        sys.exit(status)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ood", required=True, help="unfamiliar images")
    parser.add_argument("--members", type=int, default=4, help="plain networks in the ensemble")
    parser.add_argument("--workers", type=int, default=1)
    options, train_flags = parser.parse_known_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the workers share a GPU

    def folder_of(name: str, member: int = 0) -> Path:
        return options.folder / (f"{name}_{member}" if member else name)

    def train(name: str, member: int) -> None:
        flags = *train_flags, *METHODS[name], f"--config.train.member={member}"
        babn("train", "--config=abn_fast", *flags, "--workdir", folder_of(name, member))

    def score(folder: Path) -> None:
        if not (folder / "metrics.json").exists():
            babn("eval", "--workdir", folder, "--ood", options.ood)

    members = [("plain", member) for member in range(options.members)]
    runs, joined = (
        dict.fromkeys([*((name, 0) for name in METHODS), *members]),
        folder_of("ensemble"),
    )
    rows = [*map(folder_of, METHODS), joined]
    with ThreadPoolExecutor(options.workers) as pool:
        list(pool.map(train, *zip(*runs, strict=True)))
        if not (joined / "settings.json").exists():
            babn("ensemble", *(folder_of(*member) for member in members), "--workdir", joined)
        list(pool.map(score, rows))
    babn("compare", *rows, "--ood", options.ood, "--out", options.folder / "comparison.html")
