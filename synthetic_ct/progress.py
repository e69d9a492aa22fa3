"""Progress bars, which show on a terminal and leave no trace in a log."""

import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from synthetic_ct import ranks

T = TypeVar("T")


@contextmanager
def progress_bar(label: str, **options: Any) -> Iterator[tqdm]:
    """Log lines appear above it."""
    is_shown = sys.stderr.isatty() and ranks.is_writer()
    with (
        tqdm(desc=label, disable=not is_shown, leave=False, dynamic_ncols=True, **options) as bar,
        logging_redirect_tqdm() if is_shown else nullcontext(),
    ):
        yield bar


def counted(cases: Sequence[T], label: str) -> Generator[T, None, None]:
    with progress_bar(label, total=len(cases), unit="case") as bar:
        for case in cases:
            yield case
            bar.update()
