import sys

from robustlab.cli import one_line_errors
from semirobust.tables.build import rebuild

with one_line_errors():
    rebuild(sys.argv[1:])
