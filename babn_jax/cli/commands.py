"""One function a command, from parsed flags to the library. Each imports only what it needs."""

import ast
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

from babn_jax.config import Config
from babn_jax.config_files import load_backbone, load_config, preset_for, with_backbone
from babn_jax.errors import BabnError
from babn_jax.hosts import Cluster
from babn_jax.models.contract import Architecture
from babn_jax.process import set_up
from babn_jax.runs.answered_by import remember_run, run_behind
from babn_jax.runs.folder import is_run, read_settings
from babn_jax.runs.migrations import FORMAT_VERSION


class _Named(NamedTuple):
    name: str
    config: Config


def run_train(options: Namespace) -> None:
    from babn_jax.tasks.choice import task_for
    from babn_jax.tasks.train import train

    flags = {
        "data.target": options.target,
        "data.good": options.good,
        "data.tiles": options.tiles,
        "predict.max_error": options.max_error,
        "predict.max_miss": options.max_miss,
        "data.time": options.time and _unless_none(options.time),
        "data.kinds": options.kind,
        "data.target_scale": options.target_scale,
        "data.groups": options.group and [name for name in options.group if _unless_none(name)],
    }
    name, config = _config(
        options, {field: value for field, value in flags.items() if value is not None}
    )
    task = task_for(config)
    if config.data.groups == () and "data.find_groups" not in task.unused_settings(config):
        config = config.replace({"data.find_groups": False})
    if options.max_error is not None and "predict.max_error" in task.unused_settings(config):
        raise BabnError("--max-error is for image classifiers. A number gets a 95% interval.")
    set_up(options.backend, _cluster(options), split_cpu=task.splits_batches)
    train(config, options.workdir or Path("runs", name))


def run_eval(options: Namespace) -> None:
    from babn_jax.tasks.evaluate import evaluate

    set_up(options.backend, _cluster(options))
    backbone = _backbone_of_run(options.backbone, options.workdir)
    evaluate(
        options.workdir,
        options.data,
        options.samples,
        options.out,
        options.ood,
        backbone,
        options.masks,
    )


def run_compare(options: Namespace) -> None:
    from babn_jax.tasks.compare import compare

    set_up(options.backend)
    backbones = {
        folder: _backbone_of_run(options.backbone, folder)
        for folder in options.workdirs
        if read_settings(folder).own_backbone
    }
    compare(options.workdirs, options.out, backbones, options.ood)


def run_ensemble(options: Namespace) -> None:
    from babn_jax.tasks.ensemble import ensemble

    set_up(options.backend)
    ensemble(
        options.members, options.workdir, _backbone_of_run(options.backbone, options.members[0])
    )


def run_predict(options: Namespace) -> int:
    from babn_jax.runs.outputs import check_output
    from babn_jax.tasks.choice import task_for
    from babn_jax.tasks.contract import PredictRequest
    from babn_jax.tasks.loading import load

    set_up(options.backend)
    run = load(options.workdir, _backbone_of_run(options.backbone, options.workdir))
    read = [*options.inputs, *filter(None, [options.backbone])]
    check_output(options.out, read, options.workdir)
    request = PredictRequest(
        options.inputs,
        options.out,
        options.maps,
        options.batch_size,
        options.max_error,
        options.max_miss,
        options.probabilities,
    )
    unreadable = task_for(run.config).predict(run, request)
    remember_run(options.out, options.workdir)
    return unreadable


def run_review(options: Namespace) -> None:
    from babn_jax.labelling.review import review

    set_up(options.backend)
    workdir = options.workdir or run_behind(options.decisions)
    backbone = _backbone_of_run(options.backbone, workdir) if workdir else None
    review(options.decisions, workdir, options.out, options.audit, backbone)


def run_export(options: Namespace) -> None:
    from babn_jax.export.onnx_file import export_onnx

    set_up(options.backend)
    backbone = _backbone_of_run(options.backbone, options.workdir)
    export_onnx(options.workdir, options.out, options.max_error, options.max_miss, backbone)


def run_certify(options: Namespace) -> None:
    from babn_jax.tasks.certify import certify

    set_up(options.backend)
    certify(options.workdir, options.data, _backbone_of_run(options.backbone, options.workdir))


def run_suggest(options: Namespace) -> None:
    from babn_jax.labelling.suggest import suggest

    set_up(options.backend)
    backbone = _backbone_of_run(options.backbone, options.workdir)
    suggest(options.workdir, options.pool, options.count, options.out, options.strategy, backbone)


def run_simulate(options: Namespace) -> None:
    from babn_jax.labelling.simulate import Rounds, simulate

    if not options.config and options.data in (None, ["digits"]):
        options.config = "active_digits"
    name, config = _config(options, {})
    set_up(options.backend)
    workdir = options.workdir or Path("runs", f"simulate_{name}")
    rounds = Rounds(options.start, options.count, options.rounds)
    simulate(config, workdir, options.strategies, rounds, options.seeds)


def run_import_torch(options: Namespace) -> None:
    from babn_jax.tasks.classification.import_torch import import_torch

    set_up(options.backend)
    import_torch(options.checkpoint, options.workdir, options.classes)


def run_bench(options: Namespace) -> None:
    from babn_jax.bench import bench

    set_up(options.backend)
    bench(options.depth, options.samples, options.batch_sizes, options.out)


def _backbone_of_run(file: Path | None, workdir: Path) -> Architecture | None:
    name = read_settings(workdir).config.model.backbone_name
    return load_backbone(file, name) if file else None


def _config(options: Namespace, changes: dict[str, object]) -> _Named:
    """Apply the flags to the config that was named, or that suits the data."""
    from babn_jax.tasks.pictures.parents import inherit, spelled_out

    if not options.config and not options.data:
        raise BabnError(
            "Name the data with --data, or a config with --config, such as --config quickstart."
        )
    overrides = {field: _literal(text) for field, text in options.overrides.items()}
    has_target = "data.target" in changes | overrides
    # Only a built-in backbone can tell its weights.
    weights = (
        options.start_from
        if not options.backbone or is_run(Path(options.start_from or ""))
        else None
    )
    name = options.config or preset_for(options.data[0], has_target, weights)
    # Version 0.1 used the preset `pictures` for ResNets too.
    workdir = options.workdir or Path("runs", name.removesuffix("_resnet"))
    if not options.config and (begun := _begun_by_earlier_release(workdir)):
        if options.start_from:
            changes["model.start_from"] = spelled_out(options.start_from)
        return _Named(
            workdir.name, begun.replace({**changes, **overrides, "data.sources": options.data})
        )
    config = load_config(name)
    if options.backbone:
        wanted = overrides.get("model.backbone", config.model.backbone_name)
        config = with_backbone(config, load_backbone(options.backbone, str(wanted)))
        if overrides.pop("model.backbone", None) not in (None, config.model.backbone_name):
            raise BabnError(f"{options.backbone} defines no backbone '{wanted}'.")
    if start_from := options.start_from or overrides.get("model.start_from"):
        config = inherit(config, str(start_from))
        overrides.pop("model.start_from", None)
    if options.data:
        changes["data.sources"] = options.data
    return _Named(Path(name).stem, config.replace(changes | overrides))


def _begun_by_earlier_release(workdir: Path) -> Config | None:
    """The presets have changed since, so such a run goes on with the config that it has stored."""
    settings = read_settings(workdir) if is_run(workdir) else None
    return settings.config if settings and settings.begun_in_format < FORMAT_VERSION else None


def _unless_none(column: str) -> str:
    return "" if column.lower() == "none" else column


def _literal(text: str) -> object:
    """Read `5`, `1e-3`, `(16, 32)` and `None` as Python does, and anything else as text."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _cluster(options: Namespace) -> Cluster | None:
    given = Cluster(options.coordinator, options.num_processes, options.process_id)
    if given == Cluster():
        return None
    if given.coordinator == "auto":
        return given._replace(coordinator=None)
    if None in given:
        raise BabnError(
            "Several hosts need all of --coordinator, --num-processes and --process-id."
        )
    return given
