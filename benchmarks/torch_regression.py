"""The default table network in PyTorch. `regression_speed.py` starts it."""

import json
import sys
import time

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


class Members(nn.Module):
    """Several MLPs as batched products, on inputs (N, features)."""

    def __init__(self, count: int, sizes: list[int], model: dict) -> None:
        super().__init__()
        shapes = list(zip(sizes, [*sizes[1:], 2], strict=True))
        self.kernels = nn.ParameterList(torch.randn(count, a, b) * a**-0.5 for a, b in shapes)
        self.biases = nn.ParameterList(torch.zeros(count, 1, b) for _, b in shapes)
        self.activation, self.rate = getattr(functional, model["activation"]), model["dropout_rate"]

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        for index, (kernel, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            x = (functional.dropout(self.activation(x), self.rate) if index else x) @ kernel + bias
        return x[..., 0], (functional.softplus(x[..., 1]) + 1e-3) ** 2


def fit_and_sample(count: int, train: Tensor, test: Tensor, job: dict) -> Tensor:
    network = Members(count, [train.shape[1] - 1, *job["model"]["widths"]], job["model"])
    optimizer = torch.optim.AdamW(network.parameters(), job["train"]["learning_rate"], fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, job["steps"])
    for rows in torch.randint(len(train), (job["steps"], job["train"]["batch_size"])):
        batch = train[rows]
        means, variances = network(batch[:, :-1])
        loss = (
            (variances.log() + (batch[:, -1] - means) ** 2 / variances) * variances.detach().sqrt()
        ).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return torch.cat([network(test[:, :-1])[0] for _ in range(job["predict"]["samples"])])


if __name__ == "__main__":
    raw, job = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1), json.loads(sys.argv[2])
    table, is_test = (
        torch.tensor((raw - raw.mean(0)) / raw.std(0)).float(),
        torch.arange(len(raw)) % 10 == 0,
    )
    members, results = job["model"]["members"], {}
    for name, counts in {
        "a loop over the members": [1] * members,
        "members batched by hand": [members],
    }.items():
        began = time.perf_counter()
        mean = torch.cat(
            [fit_and_sample(count, table[~is_test], table[is_test], job) for count in counts]
        ).mean(0)
        results[name] = (
            time.perf_counter() - began,
            float((mean - table[is_test, -1]).square().mean().sqrt() * raw[:, -1].std()),
        )
    print(json.dumps(results))
