"""The fastest model within an error budget."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from pellucid._analysis import PagedReport, native_tools, path_and_content
from pellucid._models import Model
from pellucid._options import SessionOptions

Metric: TypeAlias = Callable[[list[Any], list[Any]], float]
_Path: TypeAlias = str | os.PathLike[str]


class Quantization(PagedReport):
    """Prints as `pellucid quantize` does, and shows as its HTML page in a notebook."""

    @property
    def changed(self) -> bool:
        """False if nothing within the budget is faster than the original."""
        return bool(self.to_dict()["changed"])

    @property
    def speed_up(self) -> float:
        return float(self.to_dict()["speed_up"])

    @property
    def error(self) -> float:
        """That of the worst output on the samples held out, or the mean of the metric."""
        return float(self.to_dict()["error"])

    @property
    def nodes(self) -> list[dict[str, Any]]:
        """Each node that multiplies, with its form and the costs of the others."""
        return self._rows("nodes")


def quantize(
    model: Model,
    output_path: _Path | None = None,
    *,
    max_error: float,
    data: _Path | Iterable[Mapping[str, ArrayLike]] | None = None,
    metric: Metric | None = None,
    forms: Iterable[str] | None = None,
    pins: Mapping[str, str] | None = None,
    progress: bool | Callable[[str, float], None] = True,
    sess_options: SessionOptions | None = None,
) -> Quantization:
    """Finds the fastest model on this machine whose error is at most `max_error`, and saves it.

    `data` is a folder of .npz files, which are read one at a time, or the feeds themselves. The
    error is the norm of an output's difference over its norm, or else the mean over the samples of
    `metric(expected, actual)`, which gets two lists of outputs. `pins` gives the nodes that fit a
    pattern a form. `progress` draws a bar on a terminal, or is called with a stage and its share.
    """
    if isinstance(data, Mapping):
        raise TypeError("data is a folder or a list of feeds; put a single feed in a list")
    if isinstance(forms, str):
        raise TypeError("forms is a list of names, not one str")
    path, content = path_and_content(model)
    options = (sess_options or SessionOptions())._to_native()
    if isinstance(data, str | os.PathLike):
        folder, samples = _encoded("data", data), None
    else:
        folder, samples = b"", None if data is None else _listed(data)
    reports = native_tools.quantize(
        native_tools.Subject(path, content, options, {}),
        b"" if output_path is None else _encoded("output_path", output_path),
        max_error,
        folder,
        samples,
        metric,
        None if forms is None else list(forms),
        list((pins or {}).items()),
        progress if callable(progress) else None,
        progress is True,
    )
    return Quantization(*reports)


def _listed(data: Iterable[Mapping[str, ArrayLike]]) -> list[dict[str, ArrayLike]]:
    # A generator may fill the same arrays for each sample.
    is_stored = isinstance(data, list | tuple)
    return [dict(feeds) if is_stored else copy.deepcopy(dict(feeds)) for feeds in data]


def _encoded(name: str, path: _Path) -> bytes:
    if not os.fspath(path):
        raise ValueError(f"{name} is empty")
    return os.fsencode(path)
