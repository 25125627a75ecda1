"""The same as `babn eval`."""

import sys

from babn_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
