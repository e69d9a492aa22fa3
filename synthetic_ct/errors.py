from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager


class InputError(ValueError):
    """A fault in the user's data, settings or command. Its message is one line, and all they need."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, then each one that it wraps."""
    while error is not None:
        yield error
        error = error.__cause__


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def users_fault(error: BaseException) -> BaseException | None:
    """The cause of an error, if it is one that a user can act on and so needs no traceback."""
    chain = list(causes(error))
    from_settings = len(chain) > 1 and str(chain[-2]).startswith("Failed to instantiate")
    last = chain[-1] if from_settings or isinstance(chain[-1], OSError | KeyboardInterrupt) else None
    return next((link for link in chain if isinstance(link, InputError)), last)


@contextmanager
def plainly(prefix: str = "") -> Iterator[None]:
    """Turn whatever goes wrong into an ``InputError`` with the cause, however deep MONAI has wrapped it."""
    try:
        yield
    except Exception as error:
        chain = list(causes(error))
        cause = next((link for link in chain if isinstance(link, InputError)), chain[-1])
        kind = "" if isinstance(cause, ValueError) else f"{type(cause).__name__}: "
        raise InputError(f"{prefix}{kind}{one_line(cause)}") from error


def naming_case(name: str) -> AbstractContextManager[None]:
    return plainly(f"case {name}: ")


def raise_together(errors: Sequence[InputError], *, outcome: str) -> None:
    """Raise one error for all the bad cases of a run, if there were any."""
    if errors:
        more = f"; and {len(errors) - 5} more, listed above" if len(errors) > 5 else ""
        raise InputError(f"{outcome}: {'; '.join(map(str, errors[:5]))}{more}")
