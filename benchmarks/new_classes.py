"""How much of a class that training never showed goes to review? Repeating it resumes.

    python benchmarks/new_classes.py FOLDER

FOLDER holds `train/` and `test/`, each with a folder for every class. Each class is left out of
training in turn, with the default settings, and all test pictures are then decided.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np

import babn_jax as babn
from babn_jax.console import quiet, show_table


def leave_out(name: str, data: Path, out: Path) -> list[float]:
    for kept in (data / "train").iterdir():
        if kept.is_dir() and kept.name != name:
            shutil.copytree(kept, out / "data" / kept.name, dirs_exist_ok=True)
    with quiet():
        config = babn.load_config("pictures").replace({"data.sources": str(out / "data")})
        run = babn.train(config, out / "run")
    paths = sorted((data / "test").glob("*/*"))
    answers, labels = run.predict(paths), np.array([path.parent.name for path in paths])
    accepted, is_new = run.gates.reasons(answers, run.bound()) == "", labels == name
    wrong = np.array(run.class_names)[answers.label] != labels
    return [
        1 - accepted[is_new].mean(),
        run.gates.unfamiliar(answers)[is_new].mean(),
        accepted[~is_new].mean(),
        wrong[accepted & ~is_new].mean(),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/new_classes"))
    options = parser.parse_args()
    babn.set_up(split_cpu=True)
    names = sorted(path.name for path in (options.data / "train").iterdir() if path.is_dir())
    rows = {name: leave_out(name, options.data, options.out / name) for name in names}
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    show_table(
        ["left out", "sent to review", "as unfamiliar", "others accepted", "of those, wrong"],
        [[name, *(f"{share:.1%}" for share in shares)] for name, shares in rows.items()],
    )
