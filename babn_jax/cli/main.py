"""The `babn` command: flags in, a message and an exit status out."""

import gc
import io
import sys
from collections.abc import Sequence

from babn_jax.cli.parser import build_parser
from babn_jax.errors import BabnError
from babn_jax.xla.memory import restart_with_huge_pages

FAILED, SOME_UNREADABLE, INTERRUPTED = 1, 3, 130


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack the script of a class name
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = build_parser()
    flags, overrides = _split_overrides(sys.argv[1:] if arguments is None else arguments)
    options = parser.parse_args(flags)
    if overrides and "config" not in options:
        parser.error(f"{options.command} takes no --config.* flags")
    if options.command == "train":
        restart_with_huge_pages(options.backend)
    options.overrides = overrides
    gc.set_threshold(100_000)  # importing and tracing make many objects, and free few
    try:
        from babn_jax.cli import commands

        unreadable = getattr(commands, f"run_{options.command.replace('-', '_')}")(options)
        return SOME_UNREADABLE if unreadable else 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except BabnError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}."
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        message = "Out of memory. Try a smaller --config.train.batch_size, or a smaller model."
    print(f"error: {message}", file=sys.stderr)
    return FAILED


def _split_overrides(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Take out every `--config.NAME=VALUE` and `--config.NAME VALUE`."""
    flags, overrides, remaining = [], {}, iter(arguments)
    for argument in remaining:
        if argument.startswith("--config."):
            name, equals, value = argument.removeprefix("--config.").partition("=")
            overrides[name] = value if equals else next(remaining, "")
        else:
            flags.append(argument)
    return flags, overrides
