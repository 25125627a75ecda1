"""Timing four ways of MC sampling on this machine, with random weights and images."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.compilation_cache import compilation_cache

from babn_jax.config import Config
from babn_jax.console import progress, say, show_table
from babn_jax.files import write_bytes, write_json
from babn_jax.models.abn import Variables
from babn_jax.models.build import build_classifier
from babn_jax.process import describe_backend
from babn_jax.report.charts import draw_lines, panels, png
from babn_jax.tasks.classification.predictor import Predictor
from babn_jax.tasks.contract import Results
from babn_jax.tasks.pictures.forward import ImageForward, image_forward
from babn_jax.uncertainty.prediction import UNCALIBRATED, Sampled
from babn_jax.uncertainty.sampling import monte_carlo
from babn_jax.xla.arithmetic import Arithmetic
from babn_jax.xla.precision import choose_arithmetic
from babn_jax.xla.timing import best_seconds

_MAX_VMAP_PASSES = 2000  # on a CPU; beyond it plain vmap would exhaust the memory


class _Method(NamedTuple):
    call: Callable[[], object]
    memory: Callable[[], int]


def bench(
    depth: int, samples: Sequence[int], batch_sizes: Sequence[int] | None, out: Path
) -> Results:
    """Time a CIFAR ResNet of this depth at each T and batch size, and write the table and plot."""
    on_cpu, config = jax.default_backend() == "cpu", Config().replace({"model.depth": depth})
    sizes = sorted({1, *(batch_sizes or [8 if on_cpu else 128])})
    model = build_classifier(config.model, 100)
    variables = model.lazy_init(jax.random.key(0), jax.ShapeDtypeStruct((1, 32, 32, 3), np.float32))
    # Stock operations, in the precision of the default path.
    forward = image_forward(model, config, Arithmetic(choose_arithmetic("auto").bfloat16))
    images = np.random.default_rng(0).integers(0, 256, (sizes[-1], 32, 32, 3), np.uint8)
    peak, rows = _product_rate(), []

    with _no_compilation_cache(), progress("Timing", 4 * len(samples) * len(sizes)) as show:
        for count in samples:
            predictor = Predictor(model, variables, config, count)
            operations = _operations(forward, variables, count)
            for size in sizes:
                methods = _plain_methods(forward, variables, images[:size], count)
                if on_cpu and count * size > _MAX_VMAP_PASSES:
                    del methods["plain vmap"]
                methods["default"] = _default_method(predictor, images[:size])
                for name, method in methods.items():
                    row = {
                        "method": name,
                        "samples": count,
                        "batch_size": size,
                        **_measure(method, size),
                    }
                    rows.append(
                        row
                        | {"share_of_product_rate": row["images_per_second"] * operations / peak}
                    )
                    show(len(rows))
    results = {
        "backend": describe_backend(),
        "jax": jax.__version__,
        "depth": depth,
        "precision": "bfloat16" if choose_arithmetic("auto").bfloat16 else "float32",
        "product_gflops": peak / 1e9,
        "rows": rows,
    }
    _present(results, out)
    return results


@contextlib.contextmanager
def _no_compilation_cache() -> Iterator[None]:
    """Switch the cache off, so that the times of compilation are real."""

    def switch(on: bool) -> None:
        jax.config.update("jax_enable_compilation_cache", on)
        compilation_cache.reset_cache()

    before = jax.config.values["jax_enable_compilation_cache"]
    switch(False)
    try:
        yield
    finally:
        switch(before)


def _plain_methods(
    forward: ImageForward, variables: Variables, images: np.ndarray, count: int
) -> dict[str, _Method]:
    def stochastic(key: jax.Array, images: jax.Array, variables: Variables) -> Sampled:
        return forward(variables, images)._replace(
            evidence=None
        )  # a plain loop draws no evidence map

    one, keys = (
        monte_carlo(stochastic, 1, masks="independent", batched=True),
        jax.random.split(jax.random.key(0), count),
    )

    def method(function: Callable[..., object], key_calls: Sequence[jax.Array]) -> _Method:
        jitted = jax.jit(function)
        return _Method(
            lambda: [jitted(key, images, variables) for key in key_calls],
            lambda: _working_bytes(jitted.lower(key_calls[0], images, variables)),
        )

    return {
        "loop": method(one, list(keys)),
        "jitted loop, trunk shared": method(
            monte_carlo(stochastic, count, masks="independent", batched=True, chunk_size=1),
            [keys[0]],
        ),
        "plain vmap": method(jax.vmap(one, (0, None, None)), [keys]),
    }


def _default_method(predictor: Predictor, images: np.ndarray) -> _Method:
    sampler = predictor.sampler
    busy = min(sampler.workers, -(-len(images) // sampler.tile))
    return _Method(
        lambda: predictor(images, 0, UNCALIBRATED), lambda: busy * _working_bytes(sampler.lower())
    )


def _working_bytes(lowered: jax.stages.Lowered) -> int:
    memory = lowered.compile().memory_analysis()
    assert memory is not None
    return memory.temp_size_in_bytes + memory.output_size_in_bytes + memory.argument_size_in_bytes


def _measure(method: _Method, size: int) -> Results:
    began = time.perf_counter()
    jax.block_until_ready(method.call())
    first, warm = time.perf_counter() - began, best_seconds(method.call)
    return {
        "images_per_second": size / warm,
        "latency_ms": 1000 * warm,
        "compile_seconds": max(0.0, first - warm),
        "peak_mib": method.memory() / 2**20,
    }


def _operations(forward: ImageForward, variables: Variables, count: int) -> float:
    """The operations that one image needs with direct convolutions and the trunk shared."""

    def with_samples(samples: int) -> float:
        sample = monte_carlo(
            lambda key, images: forward(variables, images), samples, chunk_size=samples
        )
        total = 0.0
        for equation in jax.make_jaxpr(sample)(
            jax.random.key(0), np.zeros((1, 32, 32, 3), np.uint8)
        ).eqns:
            if equation.primitive.name in ("conv_general_dilated", "dot_general"):
                kernel, output = equation.invars[1].aval, equation.outvars[0].aval
                total += 2 * output.size * kernel.size / kernel.shape[-1]
        return total

    return with_samples(1) + (count - 1) * (with_samples(2) - with_samples(1))


def _product_rate() -> float:
    """Operations a second of a large matrix product, in the precision that the default path uses."""
    side = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jnp.ones(
        (side, side), jnp.bfloat16 if choose_arithmetic("auto").bfloat16 else jnp.float32
    )
    return 2 * side**3 / best_seconds(lambda: matrix @ matrix)


def _present(results: Results, out: Path) -> None:
    rows = results["rows"]
    formats = {
        "images_per_second": ".1f",
        "latency_ms": ".0f",
        "compile_seconds": ".1f",
        "peak_mib": ".0f",
        "share_of_product_rate": ".0%",
    }
    show_table(
        [
            "method",
            "T",
            "batch",
            "images/s",
            "ms a call",
            "compile s",
            "peak MiB",
            "of product rate",
        ],
        [
            [
                row["method"],
                row["samples"],
                row["batch_size"],
                *(format(row[name], style) for name, style in formats.items()),
            ]
            for row in rows
        ],
    )
    say(
        f"All is in {results['precision']}. A large matrix product runs at {results['product_gflops']:.0f} GFLOP/s."
    )
    sizes = sorted({row["batch_size"] for row in rows})
    all_axes = panels(len(sizes))
    for axes, size in zip(all_axes, sizes, strict=True):
        here = sorted(
            (row for row in rows if row["batch_size"] == size),
            key=lambda row: (row["method"], row["samples"]),
        )
        groups = {
            name: list(group) for name, group in itertools.groupby(here, lambda row: row["method"])
        }
        lines = {
            name: ([row["samples"] for row in group], [row["images_per_second"] for row in group])
            for name, group in groups.items()
        }
        draw_lines(axes, lines, "samples, T", "images a second").set(
            title=f"ResNet-{results['depth']} ABN, batch {size}", yscale="log"
        )
    write_json(out / "bench.json", results)
    write_bytes(out / "bench.png", png(all_axes[0]))
    say(f"Wrote {out / 'bench.json'} and {out / 'bench.png'}")
