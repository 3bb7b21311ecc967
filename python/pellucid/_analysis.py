"""Where a model's time goes, and what is wrong with it."""

from __future__ import annotations

import html
import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike

from pellucid import _native
from pellucid._extras import from_extra
from pellucid._models import Model, hand_over
from pellucid._options import SessionOptions
from pellucid._providers import Cuda, Provider, choose

if TYPE_CHECKING:
    from pandas import DataFrame

    from pellucid import _tools as native_tools
else:
    native_tools = _native.tools

__all__ = [
    "Diagnosis",
    "PagedReport",
    "Profile",
    "doctor",
    "native_tools",
    "path_and_content",
    "profile",
]

_PROFILE_TABLES = {"node": "nodes", "op": "ops", "module": "modules"}
_PHASES = ("prompt", "steps")
_FINDING_COLUMNS = ["kind", "title", "at_stake_us", "evidence", "remedy", "nodes"]


class _Report:
    def __init__(self, text: str, data: str) -> None:
        self._text = text.rstrip("\n")
        self._data = data

    def __repr__(self) -> str:
        return self._text

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as the command's `--json` prints it."""
        data: dict[str, Any] = json.loads(self._data)
        return data

    def _rows(self, table: str) -> list[dict[str, Any]]:
        """Those of a generation say which phase they belong to."""
        data = self.to_dict()
        if "generation" not in data:
            return list(data[table])
        return [{"phase": phase} | row for phase in _PHASES for row in data[phase][table]]


class PagedReport(_Report):
    def __init__(self, text: str, data: str, page: str) -> None:
        super().__init__(text, data)
        self._page = page

    def to_html(self) -> str:
        """A whole page that loads nothing."""
        return self._page

    def _repr_html_(self) -> str:
        # In a frame, the page's script and ids cannot meet those of another report.
        return (
            f'<iframe title="Pellucid {type(self).__name__.lower()}" sandbox="allow-scripts" '
            f'style="width: 100%; height: 720px; border: 0" srcdoc="{html.escape(self._page)}">'
            "</iframe>"
        )


class Profile(PagedReport):
    """Prints as `pellucid profile` does, and shows as its HTML page in a notebook."""

    def to_dataframe(self, by: Literal["node", "op", "module"] = "node") -> DataFrame:
        """A row for each node, operator or module, slowest first."""
        if by not in _PROFILE_TABLES:
            raise ValueError(f"by is one of {', '.join(_PROFILE_TABLES)}, not {by!r}")
        with from_extra("tools"):
            from pandas import DataFrame
        return DataFrame(self._rows(_PROFILE_TABLES[by]))


class Diagnosis(_Report):
    """Prints as `pellucid doctor` does, and shows as a table in a notebook."""

    @property
    def findings(self) -> list[dict[str, Any]]:
        """Wrong results first, then by the time at stake. Empty for a healthy model."""
        return self._rows("findings")

    @property
    def remedies(self) -> list[dict[str, Any]]:
        """What was tried, with its speed-up and its error. Those that help come first."""
        return list(self.to_dict().get("remedies", []))

    def to_dataframe(self) -> DataFrame:
        """A row for each finding."""
        with from_extra("tools"):
            from pandas import DataFrame
        phase = ["phase"] if "generation" in self.to_dict() else []
        return DataFrame(self.findings, columns=phase + _FINDING_COLUMNS)

    def _repr_html_(self) -> str:
        if not self.findings or "generation" in self.to_dict():
            return f"<pre>{html.escape(self._text)}</pre>"
        rows = [_html_row("th", ["Finding"], ["At stake"], ["Evidence"], ["Remedy"])]
        for finding in self.findings:
            stake = [f"{finding['at_stake_us'] / 1000:.3f} ms"] if finding["at_stake_us"] else []
            cells = [finding["title"]], stake, finding["evidence"], [finding["remedy"]]
            rows.append(_html_row("td", *cells))
        for remedy in filter(lambda each: each["helps"], self.remedies):
            gain = f"{remedy['speedup']['value']:.2f} times as fast"
            error = f"The outputs' error is {remedy['output_error']:.2g}."
            lines = [remedy[key] for key in ("command", "python") if key in remedy]
            rows.append(_html_row("td", [remedy["title"]], [gain], [error], lines))
        return f"<table>{''.join(rows)}</table>"


def _html_row(tag: str, *cells: list[str]) -> str:
    contents = ("<br>".join(map(html.escape, lines)) for lines in cells)
    style = "text-align: left; vertical-align: top"
    return "<tr>" + "".join(f'<{tag} style="{style}">{text}</{tag}>' for text in contents) + "</tr>"


def path_and_content(model: Model) -> tuple[bytes, bytes | None]:
    """A file's path and None, or what reports call a model in memory and its bytes."""
    return hand_over(
        model,
        SessionOptions()._to_native(),
        lambda path, _: (path, None),
        lambda content, _: (b"(in memory)", content),
    )


def _subject(
    model: Model,
    feeds: Mapping[str, ArrayLike] | None,
    options: SessionOptions | None,
    cuda: Cuda | None,
    data: str | os.PathLike[str] = "",
) -> native_tools.Subject:
    native_options = (options or SessionOptions())._to_native(cuda)
    return native_tools.Subject(
        *path_and_content(model), native_options, dict(feeds or {}), os.fsencode(data)
    )


def profile(
    model: Model,
    feeds: Mapping[str, ArrayLike] | None = None,
    *,
    data: str | os.PathLike[str] = "",
    runs: int | None = None,
    prompt: int | None = None,
    generate: int | None = None,
    sess_options: SessionOptions | None = None,
    providers: Sequence[Provider] | None = None,
) -> Profile:
    """Times each node of a model, or reads a saved trace. Inputs not in `feeds` are generated.

    `data` names a folder of .npz files to run instead.
    With `prompt` and `generate`, a language model takes that many tokens and then that many steps.
    `runs` is by default 20, or 3 of such a prompt.
    """
    if isinstance(model, str | os.PathLike) and native_tools.looks_like_trace(os.fsencode(model)):
        if feeds or data or sess_options or providers or prompt or generate:
            raise ValueError(f"feeds and options need a model to run, and {model} is a trace")
        return Profile(*native_tools.profile_trace(os.fsencode(model)))
    subject = _subject(model, feeds, sess_options, choose(providers), data)
    return Profile(*native_tools.profile_model(subject, runs, prompt, generate))


def doctor(
    model: Model,
    feeds: Mapping[str, ArrayLike] | None = None,
    *,
    data: str | os.PathLike[str] = "",
    budget: int | None = None,
    prompt: int | None = None,
    generate: int | None = None,
    sess_options: SessionOptions | None = None,
    providers: Sequence[Provider] | None = None,
) -> Diagnosis:
    """Finds what makes a model slow or wrong. Inputs not in `feeds` are generated.

    It tries remedies for at most `budget` seconds, by default 60.
    `data`, `prompt` and `generate` are as for `profile`.
    """
    subject = _subject(model, feeds, sess_options, choose(providers), data)
    return Diagnosis(*native_tools.examine(subject, prompt, generate, budget))
