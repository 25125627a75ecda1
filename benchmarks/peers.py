"""Times babn-jax beside its PyTorch peers, in one run, with the same weights and dropout sites.

python -m venv /tmp/peers && /tmp/peers/bin/pip install -r benchmarks/requirements-peers.txt
python benchmarks/peers.py --peer-python /tmp/peers/bin/python resnet20 resnet110
"""

import argparse
import functools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
from flax.traverse_util import unflatten_dict
from safetensors.numpy import save_file

import babn_jax as babn
from babn_jax.console import show_table
from babn_jax.data.examples import Examples
from babn_jax.models.inputs import normalise
from babn_jax.process import describe_backend, set_up
from babn_jax.runs.folder import Settings
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.classification.plan import loss_for
from babn_jax.tasks.pictures.initial_weights import variable_shapes
from babn_jax.tasks.pictures.job import picture_job
from babn_jax.training.devices import replicate
from babn_jax.xla.cores import usable_cores
from babn_jax.xla.memory import HUGE_PAGES
from babn_jax.xla.timing import best_seconds

MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "resnet20": ("abn_resnet", {"model.depth": 20}),
    "resnet110": ("abn_resnet", {}),
    "abn_fast": ("abn_fast", {}),
    "wrn16-4": (
        "abn_resnet",
        {"model.backbone": "wide_resnet", "model.depth": 16, "model.width": 4},
    ),
    "densenet22-12": ("abn_densenet", {"model.depth": 22}),
    "resnext11-2": ("abn_resnext", {"model.depth": 11, "model.width": 2}),
}
PEERS = ["Baal", "torch-uncertainty", "hand-tuned"]
IMAGES = np.random.default_rng(0).integers(0, 256, (512, 32, 32, 3), np.uint8)


def random_run(name: str) -> tuple[Classifier, dict[str, np.ndarray]]:
    config, random = (
        babn.load_config(MODELS[name][0]).replace(MODELS[name][1]),
        np.random.default_rng(0),
    )

    def draw(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) > 1:
            return random.normal(0, np.prod(shape[:-1]) ** -0.5, shape)
        return (
            random.uniform(0.7, 1, shape)
            if name.endswith(("var", "scale"))
            else random.normal(0, 0.1, shape)
        )

    shapes = variable_shapes(babn.build_classifier(config.model, 100), config.data)
    weights = {name: np.float32(draw(name, like.shape)) for name, like in shapes.items()}
    settings = Settings(config=config, class_names=tuple(map(str, range(100))))
    return Classifier(settings, unflatten_dict(weights, sep="/"), {}), weights


def time_sampling(name: str, folder: Path, samples: list[int], pool: int) -> dict[str, Any]:
    """Time `run.predict`, and leave the weights and our answers for the peers."""
    set_up()
    run, weights = random_run(name)
    images = np.asarray(normalise(IMAGES[:2], run.config.data))
    answer = run.predict(IMAGES[:2], samples[0])
    inputs = {
        "images": np.ascontiguousarray(images.transpose(0, 3, 1, 2)),
        "logits": np.stack(run.forward(images)[:2], 1),
        "mean_probs": np.stack([answer.attention_probs, answer.perception_probs], 1),
    }
    save_file(weights, folder / "weights.safetensors")
    save_file(inputs, folder / "inputs.safetensors")
    passes = 800 if jax.default_backend() == "cpu" else 25_600
    rates = {
        f"babn-jax, T = {count}": {
            str(size): size / best_seconds(lambda n=size, t=count: run.predict(IMAGES[:n], t), 2)
            for size in (1, min(len(IMAGES), max(2, passes // count)))
        }
        for count in samples
    }

    def rank() -> np.ndarray:
        return np.argsort(run.predict(IMAGES[:pool], samples[0]).epistemic)

    return {
        "pool": {"babn-jax": pool / best_seconds(rank)} if pool else {},
        "backend": describe_backend(),
        "model": run.config.model.model_dump(),
        "sampling": rates,
    }


def time_onnx_runtime(name: str) -> dict[str, float]:
    """Our own exported graph without its map, for one image on all cores and for an image on each."""
    import onnxruntime

    from babn_jax.export.graph import to_model

    set_up()
    content, cores = (
        to_model(random_run(name)[0].as_function().only("probs"), "images").SerializeToString(),
        usable_cores(),
    )

    def rate(workers: int, count: int) -> float:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores // workers
        session, batches = (
            onnxruntime.InferenceSession(content, options),
            [{"images": each[None]} for each in IMAGES[:count]],
        )
        with ThreadPoolExecutor(workers) as pool:
            return count / best_seconds(
                lambda: list(pool.map(functools.partial(session.run, None), batches)), 2
            )

    return {"1": rate(1, 1), str(2 * cores): rate(cores, 2 * cores)}


def time_training(name: str, size: int) -> float:
    set_up(split_cpu=True)
    run, _ = random_run(name)
    config = run.config.replace(
        {
            "train.batch_size": size,
            "train.epochs": 100_000,  # a GPU must not run out of steps
            "train.learning_rate": 1e-3,
            "train.resolutions": (),
        }
    )
    job = picture_job(
        config,
        run.model,
        run.variables,
        Examples(IMAGES, np.zeros(len(IMAGES), np.int32)),
        loss_for(config),
    )
    states, calls = [replicate(job.state, job.mesh)], job.calls(0)

    def step() -> Any:
        states[0], metrics = next(calls)(states[0])
        return metrics

    step()
    return size / best_seconds(step, 8)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Each side gets the whole machine, and the settings that its command would give it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compare(name: str, options: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        ours = in_new_process(time_sampling, name, folder, options.samples, options.pool)
        sizes = options.batch_sizes or (
            [1, 4] if ours["backend"].startswith("cpu") else [1, 16, 128]
        )
        job = {
            "model": ours.pop("model"),
            "samples": options.samples[0],
            "batch_sizes": sizes,
            "tolerance": 0.15,
        }
        job |= {"peers": options.peers, "train_batch": options.train_batch, "pool": options.pool}
        (folder / "job.json").write_text(json.dumps(job))
        # Our packages must not shadow those of the peers' own environment.
        own = {} if options.peer_python == sys.executable else {"PYTHONPATH": ""}
        side = Path(__file__).with_name("torch_side.py")
        subprocess.run([options.peer_python, side, folder], check=True, env=os.environ | own)
        theirs = json.loads((folder / "results.json").read_text())
    if "ONNX" in options.peers:
        theirs["sampling"]["ONNX Runtime"] = in_new_process(time_onnx_runtime, name)
    if options.train_batch:
        with mock.patch.dict(os.environ, HUGE_PAGES):
            rates = {"babn-jax": in_new_process(time_training, name, options.train_batch)}
        theirs["training"] = rates | theirs["training"]
    return {
        "jax": jax.__version__,
        **theirs,
        **ours,
        "sampling": ours["sampling"] | theirs["sampling"],
        "pool": ours["pool"] | theirs.get("pool", {}),
    }


def show(name: str, results: dict[str, Any]) -> None:
    ours = next(iter(results["sampling"].values()))
    rows = [
        [
            way,
            f"{max(rates.values()):.2f}",
            f"{max(ours.values()) / max(rates.values()):.1f}x",
            f"{1000 / rates['1']:.0f}",
            f"{ours['1'] / rates['1']:.1f}x",
        ]
        for way, rates in results["sampling"].items()
    ]
    rows += [
        [f"{task}: {way}", f"{rate:.1f}", f"{results[task]['babn-jax'] / rate:.2f}x"]
        for task in ("pool", "training")
        for way, rate in results[task].items()
    ]
    show_table([name, "images/s", "our lead", "one image, ms", "our lead"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", choices=MODELS)
    parser.add_argument("--peer-python", required=True)
    parser.add_argument(
        "--peers",
        nargs="*",
        default=PEERS,
        help="the starts of the peers' names; also 'plain' and 'ONNX'",
    )
    parser.add_argument(
        "--samples", type=int, nargs="+", default=[50, 10, 7], help="the peers run the first"
    )
    parser.add_argument("--batch-sizes", type=int, nargs="+", help="the peers'; include 1")
    parser.add_argument(
        "--train-batch", type=int, default=128, help="0 skips the training benchmark"
    )
    parser.add_argument("--pool", type=int, default=0, help="also rank this many images by BALD")
    parser.add_argument("--out", type=Path, default=Path("runs/peers"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.models:
        results = compare(name, options)
        (options.out / f"{name}.json").write_text(json.dumps(results, indent=1))
        show(name, results)
