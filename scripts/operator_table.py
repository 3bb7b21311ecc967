"""Writes the table in docs/operators.md from the registry of the `pellucid` that it imports."""

import re

from pellucid import _native
from scripts.sources import ROOT

PAGE = ROOT / "docs/operators.md"
_TABLE = re.compile(r"^\| Family \|.*\n(?:\|.*\n)+", re.MULTILINE)


def table() -> str:
    """A row for each family: its operators, each with its first opset unless that is 1."""
    families: dict[str, list[str]] = {}
    for family, name, since in _native.operator_families():
        families.setdefault(family, []).append(f"`{name}`" + (f" ({since})" if since > 1 else ""))
    rows = [f"| {family} | {', '.join(sorted(names))} |\n" for family, names in families.items()]
    return "| Family | Operators (first opset) |\n|---|---|\n" + "".join(rows)


def with_current_table(page: str) -> str:
    """`page` with the registry's table in the place of its own."""
    updated, count = _TABLE.subn(lambda _: table(), page)
    if count != 1:
        raise ValueError(f"the page must have one table of families, but has {count}")
    return updated


if __name__ == "__main__":
    PAGE.write_text(with_current_table(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
