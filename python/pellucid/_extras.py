"""The packages that only some functions need."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def from_extra(extra: str) -> Iterator[None]:
    """Around an import: if a package is missing, says which pip extra provides it."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        raise ModuleNotFoundError(
            f"this needs the package {package}: pip install 'pellucid[{extra}]'", name=error.name
        ) from error
