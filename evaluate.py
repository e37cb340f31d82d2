"""The same as `robustlab evaluate`."""

import sys

from robustlab.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
