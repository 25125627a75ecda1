"""Times the PyTorch peers. `peers.py` starts it in their own environment, with a folder of inputs."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch_abn import ABN, Conv

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Sampler = Callable[[Tensor], Tensor]  # images to mean probabilities (N, 2, K)


def best_seconds(call: Callable[[], object], budget: float) -> float:
    """The shortest call within the budget. The first is usually the slowest, so it needs no warm-up."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < budget:
        began = time.perf_counter()
        call()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return min(times)


def with_dropout(model: nn.Module) -> nn.Module:
    for layer in model.eval().modules():
        if isinstance(layer, nn.Dropout):
            layer.train()
    return model


def plain_loop(model: ABN, count: int) -> Sampler:
    with_dropout(model)
    return lambda images: sum(model(images).softmax(-1) for _ in range(count)) / count


def baal(model: nn.Module, count: int, tiled: bool = False, cached: bool = False) -> Sampler:
    from baal.bayesian.caching_utils import MCCachingModule
    from baal.bayesian.dropout import patch_module
    from baal.modelwrapper import ModelWrapper, TrainingArgs

    model = MCCachingModule(patch_module(model)) if cached else patch_module(model)
    wrapper = ModelWrapper(model.eval(), TrainingArgs(replicate_in_memory=tiled, use_cuda=False))
    return lambda images: wrapper.predict_on_batch(images, count).softmax(2).mean(-1)


def torch_uncertainty(model: ABN, count: int, on_batch: bool) -> Sampler:
    from torch_uncertainty.methods.mc_dropout import mc_dropout

    wrapped = mc_dropout(model, count, on_batch=on_batch).eval()
    return lambda images: wrapped(images).unflatten(0, (count, -1)).softmax(-1).mean(0)


def hand_tuned(model: ABN, count: int, dtype: torch.dtype, compiled: bool = False) -> Sampler:
    """Trunk once, batch norm folded, channels-last, and samples batched to suit the device."""
    for layer in [layer for layer in model.eval().modules() if isinstance(layer, Conv)]:
        layer.fold()
    with_dropout(model.to(dtype, memory_format=torch.channels_last))
    branches = torch.compile(model.branches, dynamic=False) if compiled else model.branches

    def sample(images: Tensor) -> Tensor:
        features = model.trunk(images.to(dtype, memory_format=torch.channels_last))
        most = (4096 if DEVICE == "cuda" else 50) // len(images)
        chunk = max(size for size in range(1, max(1, most) + 1) if count % size == 0)
        tiled = features.repeat(chunk, 1, 1, 1).contiguous(memory_format=torch.channels_last)
        logits = torch.cat([branches(tiled) for _ in range(count // chunk)])
        return logits.float().unflatten(0, (count, -1)).softmax(-1).mean(0)

    return sample


SAMPLERS: dict[str, Callable[[ABN, int], Sampler]] = {
    "plain loop": plain_loop,
    "Baal, tiled": lambda model, count: baal(model, count, tiled=True),
    "Baal, loop": baal,
    "Baal, cached loop": lambda model, count: baal(model, count, cached=True),
    "torch-uncertainty, on_batch": lambda model, count: torch_uncertainty(model, count, True),
    "torch-uncertainty, loop": lambda model, count: torch_uncertainty(model, count, False),
    "hand-tuned, bfloat16": lambda model, count: hand_tuned(model, count, torch.bfloat16),
    "hand-tuned, float32": lambda model, count: hand_tuned(model, count, torch.float32),
    "hand-tuned, compiled": lambda model, count: hand_tuned(
        model, count, torch.bfloat16, compiled=True
    ),
}


@torch.no_grad()
def time_sampling(sample: Sampler, arrays: dict[str, Tensor], job: dict) -> dict[str, float]:
    """Check the answer against ours, then return images a second at each batch size."""
    distance = (sample(arrays["images"][:1]) - arrays["mean_probs"][:1]).abs().sum(-1).max() / 2
    assert distance < job["tolerance"], f"the mean probabilities differ by {distance:.3f}"
    # Fresh noise at each call defeats Baal's cache, which would otherwise outlive it.
    return {
        str(size): size
        / best_seconds(lambda n=size: sample(torch.randn(n, 3, 32, 32, device=DEVICE)), 1)
        for size in job["batch_sizes"]
    }


def time_pool(model: ABN, job: dict) -> float:
    """Images a second that Baal ranks by BALD, tiled, at its best batch size."""
    from baal.active.heuristics import BALD
    from baal.bayesian.dropout import patch_module
    from baal.modelwrapper import ModelWrapper, TrainingArgs

    pool, model = [(image, 0) for image in torch.randn(job["pool"], 3, 32, 32)], patch_module(model)

    def rank(size: int) -> object:
        options = TrainingArgs(batch_size=size, workers=0, use_cuda=DEVICE == "cuda")
        logits = ModelWrapper(model, options).predict_on_dataset(
            pool, job["samples"], verbose=False
        )
        return BALD()(logits[:, 1])

    return len(pool) / min(best_seconds(lambda n=size: rank(n), 1) for size in job["batch_sizes"])


def time_training(model: ABN, size: int, tuned: bool) -> float:
    layout = torch.channels_last if tuned else torch.contiguous_format
    model = model.train().to(memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, weight_decay=1e-4)
    images = torch.randn(size, 3, 32, 32, device=DEVICE).to(memory_format=layout)
    labels = torch.zeros(size, 2, dtype=torch.long, device=DEVICE)

    def step() -> None:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=tuned):
            loss = 2 * nn.functional.cross_entropy(model(images).transpose(1, 2), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return size / best_seconds(step, 8)


def main(folder: Path) -> None:
    torch.backends.cudnn.benchmark = True
    job, arrays = (
        json.loads((folder / "job.json").read_text()),
        load_file(folder / "inputs.safetensors", DEVICE),
    )

    def model() -> ABN:
        return ABN(load_file(folder / "weights.safetensors"), job["model"]).to(DEVICE)

    with torch.no_grad():
        torch.testing.assert_close(
            model().eval()(arrays["images"]), arrays["logits"], atol=2e-2, rtol=1e-2
        )
    chosen = [name for name in SAMPLERS if name.startswith(tuple(job["peers"]))]
    results = {
        "torch": torch.__version__,
        "sampling": {
            name: time_sampling(SAMPLERS[name](model(), job["samples"]), arrays, job)
            for name in chosen
        },
        "training": {
            name: time_training(model(), job["train_batch"], tuned)
            for name, tuned in {"PyTorch": False, "PyTorch, channels-last bfloat16": True}.items()
            if job["train_batch"]
        },
    }
    if job["pool"]:
        results["pool"] = {"Baal": time_pool(model(), job)}
    (folder / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
