"""One function a command, from parsed flags to a workflow. Each imports only what it needs."""

import ast
from argparse import Namespace
from pathlib import Path
from typing import Any

from babn_jax.config import Config
from babn_jax.config_files import load_config, preset_for
from babn_jax.errors import BabnError
from babn_jax.process import Cluster, set_up


def run_train(options: Namespace) -> None:
    from babn_jax.tasks.train import train

    flags = {"data.target": options.target, "predict.max_error": options.max_error}
    name, config = _config(
        options, {field: value for field, value in flags.items() if value is not None}
    )
    if options.target and not config.is_regression:
        raise BabnError(
            f"--target is for a table, and '{name}' is an image config. Leave out --config."
        )
    if config.is_regression and options.max_error is not None:
        raise BabnError("--max-error is for image classifiers. A table gets 95% intervals.")
    set_up(options.backend, _cluster(options), split_cpu=not config.is_regression)
    train(config, options.workdir or Path("runs", name))


def run_eval(options: Namespace) -> None:
    from babn_jax.tasks.classification.evaluation.evaluate import evaluate

    set_up(options.backend, _cluster(options))
    evaluate(options.workdir, options.data, options.samples, options.out, options.ood)


def run_compare(options: Namespace) -> None:
    from babn_jax.tasks.classification.evaluation.compare import compare

    set_up(options.backend)
    compare(options.workdirs, options.out)


def run_predict(options: Namespace) -> int:
    from babn_jax.runs.folder import check_output
    from babn_jax.tasks.classification.decisions import predict_pictures
    from babn_jax.tasks.loading import load
    from babn_jax.tasks.regression.estimates import predict_table

    set_up(options.backend)
    run = load(options.workdir)
    check_output(options.out, options.inputs, options.workdir)
    if not run.config.is_regression:
        return predict_pictures(
            run, options.inputs, options.out, options.maps, options.batch_size, options.max_error
        )
    if options.maps or options.max_error is not None:
        raise BabnError(
            "--maps and --max-error are for image classifiers, and this run is a regression."
        )
    predict_table(run, options.inputs, options.out)
    return 0


def run_suggest(options: Namespace) -> None:
    from babn_jax.labelling.suggest import suggest

    set_up(options.backend)
    suggest(options.workdir, options.pool, options.count, options.out, options.strategy)


def run_simulate(options: Namespace) -> None:
    from babn_jax.labelling.simulate import Rounds, simulate

    if not options.config and options.data in (None, ["digits"]):
        options.config = "active_digits"
    name, config = _config(options, {})
    set_up(options.backend)
    rounds = Rounds(options.start, options.count, options.rounds)
    simulate(
        config,
        options.workdir or Path("runs", f"simulate_{name}"),
        options.strategies,
        rounds,
        options.seeds,
    )


def run_import_torch(options: Namespace) -> None:
    from babn_jax.tasks.classification.import_torch import import_torch

    set_up(options.backend)
    import_torch(options.checkpoint, options.workdir, options.classes)


def run_bench(options: Namespace) -> None:
    from babn_jax.bench import bench

    set_up(options.backend)
    bench(options.depth, options.samples, options.batch_sizes, options.out)


def _config(options: Namespace, changes: dict[str, Any]) -> tuple[str, Config]:
    """Return the config's name, and the config after the flags."""
    from babn_jax.tasks.classification.initial_weights import inherit

    if not options.config and not options.data:
        raise BabnError(
            "Name the data with --data, or a config with --config, such as --config quickstart."
        )
    name = options.config or preset_for(
        options.data[0], "data.target" in changes, options.start_from
    )
    config = load_config(name)
    overrides = {field: _literal(text) for field, text in options.overrides.items()}
    if start_from := options.start_from or overrides.get("model.start_from"):
        config = inherit(config, str(start_from))
        overrides.pop("model.start_from", None)
    if options.data:
        changes["data.sources"] = options.data
    return Path(name).stem, config.replace(changes | overrides)


def _literal(text: str) -> Any:
    """Read `5`, `1e-3`, `(16, 32)` and `None` as Python does, and anything else as text."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _cluster(options: Namespace) -> Cluster | None:
    given = Cluster(options.coordinator, options.num_processes, options.process_id)
    if given == (None, None, None):
        return None
    if given.coordinator == "auto":
        return given._replace(coordinator=None)
    if None in given:
        raise BabnError(
            "Several hosts need all of --coordinator, --num-processes and --process-id."
        )
    return given
