"""Trains and samples the default table network beside a PyTorch loop, compilation included.

    python benchmarks/regression_speed.py kin8nm.csv --peer-python /tmp/peers/bin/python

Both sides leave out start-up and reading the file. The target is the last column.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np
from uci import one_split

import babn_jax as babn
from babn_jax.training.job import length_for

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", type=Path)
    parser.add_argument("--peer-python", required=True)
    options = parser.parse_args()
    table, config = np.loadtxt(options.table, delimiter=",", skiprows=1), babn.load_config("table")
    began = time.perf_counter()
    rmse = one_split(table, np.arange(len(table)) % 10 == 0, config)["rmse"]
    ours = time.perf_counter() - began
    print(f"babn-jax: {ours:.1f} s, RMSE {rmse:.4f}")

    job = config.model_dump() | {"steps": length_for(config.train, round(0.81 * len(table))).steps}
    command = [
        options.peer_python,
        Path(__file__).with_name("torch_regression.py"),
        options.table,
        json.dumps(job),
    ]
    for name, (seconds, rmse) in json.loads(subprocess.check_output(command)).items():
        print(
            f"PyTorch, {name}: {seconds:.1f} s, RMSE {rmse:.4f}. babn-jax is {seconds / ours:.1f}x as fast."
        )
