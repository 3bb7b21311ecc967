"""The signatures of `pellucid._native.tools`. Paths are bytes; `content` is a model in memory."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from pellucid._native import Options

class Subject:
    def __init__(
        self,
        path: bytes,
        content: bytes | None,
        options: Options,
        feeds: dict[str, ArrayLike],
        data: bytes = ...,
    ) -> None: ...

# Text, JSON and, but for `examine`, HTML.
def profile_model(
    subject: Subject, runs: int | None, prompt: int | None, generate: int | None
) -> tuple[str, str, str]: ...
def quantize(
    subject: Subject,
    output: bytes,
    max_error: float,
    folder: bytes,
    samples: list[dict[str, ArrayLike]] | None,
    metric: Callable[[list[Any], list[Any]], float] | None,
    forms: list[str] | None,
    pins: list[tuple[str, str]],
    progress: Callable[[str, float], None] | None,
    draws_bar: bool,
) -> tuple[str, str, str]: ...
def profile_trace(path: bytes, /) -> tuple[str, str, str]: ...
def examine(
    subject: Subject, prompt: int | None, generate: int | None, budget: int | None
) -> tuple[str, str]: ...
def looks_like_trace(path: bytes, /) -> bool: ...

# A JSON list, the number of damaged places, and whether the file is cut short.
def trace_events(path: bytes, /) -> tuple[bytes, int, bool]: ...
def text_plot(
    path: bytes,
    content: bytes | None,
    indent: bool,
    subgraphs: bool,
    functions: bool,
    links: bool,
    level: int,
    attributes: Sequence[str] | None,
    name_subgraph: Callable[[], str],
    note_chain: Callable[[str], None],
) -> str: ...
def text_diff(first: str, second: str, /) -> str: ...
def html_diff(first: str, second: str, title: str, element_id: str, whole_page: bool, /) -> str: ...
