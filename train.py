"""The same as `babn train`."""

import sys

from babn_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
