"""The same as `robustlab train`."""

import sys

from robustlab.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
