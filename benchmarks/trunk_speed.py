"""A run of the default picture model, timed in turn with Baal, and with PyTorch running only the trunk.

    python benchmarks/trunk_speed.py runs/flowers --peer-python PYTHON

PYTHON has the packages of requirements-peers.txt. Both sides get pictures that are already decoded, in float32.
"""

import argparse
import subprocess
from pathlib import Path

import numpy as np

import babn_jax as babn
from babn_jax.console import show_table
from babn_jax.xla.timing import best_seconds

PEERS = {
    **{f"PyTorch, the trunk alone, batch {size}": f"trunk {size}" for size in (1, 4, 8)},
    "Baal, T = 50, tiled": "tiled 1",
    **{f"Baal, T = 50, with its cache, batch {size}": f"cached {size}" for size in (1, 4, 16)},
}


def measure(run: babn.Classifier, peer_python: str, rounds: int) -> dict[str, float]:
    """The best number of pictures a second of each way, over rounds that alternate between them."""
    images = np.random.default_rng(0).integers(0, 256, (16, *run.config.data.input_shape), np.uint8)
    command = [
        peer_python,
        str(Path(__file__).with_name("torch_patches.py")),
        str(run.config.model.start_from),
        str(run.config.data.image_size),
    ]
    rates: dict[str, list[float]] = {}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        for _ in range(rounds):
            for way, line in PEERS.items():
                print(line, file=peer.stdin, flush=True)
                rates.setdefault(way, []).append(float(peer.stdout.readline()))
            for count, size in [(1, 16), (50, 16), (50, 1)]:
                seconds = best_seconds(lambda t=count, n=size: run.predict(images[:n], t), 0)
                rates.setdefault(f"babn-jax, T = {count}, batch {size}", []).append(size / seconds)
    return {way: max(each) for way, each in rates.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    babn.set_up()
    results = measure(babn.load(options.workdir), options.peer_python, options.rounds)
    show_table(["", "pictures a second"], [[way, f"{rate:.3g}"] for way, rate in results.items()])
