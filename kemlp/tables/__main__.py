import sys

from kemlp.tables.build import rebuild
from robustlab.cli import one_line_errors

with one_line_errors():
    rebuild(sys.argv[1:])
