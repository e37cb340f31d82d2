"""What every command shares: bad input is reported as one line."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from robustlab.runtime.errors import UserError


class PlainParser(argparse.ArgumentParser):
    """An argparse parser that raises `UserError` rather than printing its usage."""

    def error(self, message: str) -> NoReturn:
        raise UserError(message)


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Turn a refusal into one line on standard error, and exit status 2."""
    try:
        yield
    except (UserError, OSError) as error:
        print(f"error: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
