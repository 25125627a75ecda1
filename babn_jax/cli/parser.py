"""The commands and their flags. Nothing heavy is imported here, so that `--help` answers at once."""

import argparse
from pathlib import Path

from babn_jax.cli.flags import (
    SOURCE,
    add_cluster_flags,
    add_data_flags,
    add_training_flags,
    positive,
)

STRATEGIES = ("margin", "entropy", "bald", "power_bald", "random")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="babn",
        description="An image classifier that shows where it looked and says when not to trust it.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, workdir: str | None = None, epilog: str | None = None
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        sub.add_argument(
            "--backend", choices=("cpu", "gpu", "tpu"), help="fail unless this backend is there"
        )
        if workdir:
            sub.add_argument("--workdir", type=Path, required=True, metavar="DIR", help=workdir)
        return sub

    overrides = (
        "Any config field can be set as --config.NAME=VALUE, such as --config.train.epochs=5."
    )
    train = command("train", "train a model, or resume its training", epilog=overrides)
    add_training_flags(train)
    add_cluster_flags(train)
    add_data_flags(train)

    evaluate = command("eval", "score a run and write its report", "the run folder")
    evaluate.add_argument(
        "--data", metavar="SOURCE", help=f"default: the run's own test data. {SOURCE}"
    )
    evaluate.add_argument(
        "--samples", type=positive, metavar="T", help="dropout samples (default: the run's)"
    )
    evaluate.add_argument(
        "--masks",
        type=Path,
        metavar="FOLDER",
        help="masks, named like the pictures, to score the maps against",
    )
    evaluate.add_argument("--out", type=Path, metavar="DIR", help="default: the run folder")
    add_cluster_flags(evaluate)

    compare = command("compare", "set several image runs side by side")
    compare.add_argument(
        "workdirs",
        type=Path,
        nargs="+",
        metavar="DIR",
        help="run folders; those not yet scored are evaluated first",
    )
    compare.add_argument(
        "--out",
        type=Path,
        default=Path("runs/comparison.html"),
        metavar="FILE.html",
        help="the page to write (default runs/comparison.html)",
    )

    for sub in (evaluate, compare):
        sub.add_argument(
            "--ood",
            metavar="SOURCE",
            help="unfamiliar images, to measure how well they are flagged",
        )

    ensemble = command(
        "ensemble", "join several classifiers into one run", "the run folder to make"
    )
    ensemble.add_argument(
        "members",
        type=Path,
        nargs="+",
        metavar="DIR",
        help="runs that were trained alike, each with another --config.train.member",
    )

    predict = command("predict", "answer for new pictures or table rows", "the run folder")
    predict.add_argument(
        "inputs",
        type=Path,
        nargs="+",
        metavar="INPUT",
        help="pictures, folders, lists, or one table",
    )
    predict.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE.csv",
        help="the answers, one row for each input",
    )
    predict.add_argument(
        "--maps", type=Path, metavar="DIR", help="draw each picture with its evidence map"
    )
    export = command("export", "write the whole predictor as one ONNX file", "the run folder")
    export.add_argument(
        "--out", type=Path, required=True, metavar="FILE.onnx", help="the file to write"
    )
    for sub in (predict, export):
        sub.add_argument(
            "--max-error",
            type=float,
            metavar="SHARE",
            help="certify this bound in place of the run's",
        )
    for sub in (train, predict, export):
        sub.add_argument(
            "--max-miss",
            type=float,
            metavar="SHARE",
            help="with a good class, the largest share of defects that may be accepted as good",
        )
    predict.add_argument(
        "--probabilities", action="store_true", help="add a column p_CLASS for each class"
    )
    predict.add_argument(
        "--batch-size",
        type=positive,
        metavar="N",
        help="pictures read at a time; no answer depends on it",
    )

    review = command(
        "review", "write a page on which to label the pictures that were sent to review"
    )
    review.add_argument(
        "decisions", type=Path, metavar="DECISIONS.csv", help="what `predict` wrote"
    )
    review.add_argument(
        "--workdir",
        type=Path,
        metavar="DIR",
        help="the run folder (default: the one that wrote them)",
    )
    review.add_argument(
        "--out", type=Path, metavar="FILE.html", help="default: beside the decisions"
    )
    review.add_argument(
        "--audit",
        type=positive,
        metavar="N",
        help="show N random rows without the model's answers, for `certify`",
    )

    certify = command(
        "certify",
        "add a checked random sample to the evidence for the error bound",
        "the run folder",
    )
    certify.add_argument(
        "--data",
        required=True,
        metavar="SOURCE",
        help="new pictures, taken at random and labelled: class folders, or a CSV of path,label",
    )

    suggest = command(
        "suggest", "choose the unlabelled pictures most worth labelling", "the run folder"
    )
    suggest.add_argument(
        "pool", type=Path, nargs="+", metavar="POOL", help="folders, pictures or lists"
    )
    suggest.add_argument(
        "--count", type=positive, required=True, metavar="N", help="how many pictures to choose"
    )
    suggest.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE.csv",
        help="the list to fill in; a page of its pictures is written beside it",
    )
    suggest.add_argument(
        "--strategy",
        choices=STRATEGIES,
        default="margin",
        help="how pictures are ranked (default margin)",
    )

    simulate = command(
        "simulate", "simulate rounds of labelling, beside random choice", epilog=overrides
    )
    add_training_flags(simulate)
    simulate.add_argument(
        "--strategies",
        choices=STRATEGIES,
        nargs="+",
        default=["margin"],
        help="what to compare with random choice (default margin)",
    )
    for flag, default, meaning in [
        ("--start", 30, "random labels to begin with"),
        ("--count", 30, "labels added in each round"),
        ("--rounds", 13, "rounds of labelling"),
        ("--seeds", 5, "repeats"),
    ]:
        simulate.add_argument(
            flag, type=positive, default=default, metavar="N", help=f"{meaning} (default {default})"
        )

    convert = command(
        "import-torch",
        "turn a checkpoint of the ABN authors' code into a run",
        "the run folder to make",
    )
    convert.add_argument(
        "checkpoint", type=Path, metavar="CHECKPOINT", help="a *.pth.tar file or a state dict"
    )
    convert.add_argument(
        "--classes", type=Path, metavar="FILE", help="class names, one a line, in the model's order"
    )

    bench = command("bench", "time MC sampling on this machine")
    bench.add_argument(
        "--depth", type=positive, default=20, help="of the CIFAR ResNet (default 20)"
    )
    bench.add_argument(
        "--samples",
        type=positive,
        nargs="+",
        default=[10, 50],
        metavar="T",
        help="numbers of samples (default 10 and 50)",
    )
    bench.add_argument(
        "--batch-sizes",
        type=positive,
        nargs="+",
        metavar="N",
        help="default: 1 and 8, or 1 and 128 on an accelerator",
    )
    bench.add_argument(
        "--out",
        type=Path,
        default=Path("runs/bench"),
        metavar="DIR",
        help="where the timings and their plot go (default runs/bench)",
    )
    of_a_run = evaluate, compare, ensemble, predict, export, review, certify, suggest
    for sub in (train, simulate, *of_a_run):
        sub.add_argument(
            "--backbone",
            type=Path,
            metavar="FILE.py",
            help="run this file, and use the backbone of your own that it defines",
        )
    return parser
