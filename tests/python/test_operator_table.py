"""The manual's table of operators, and the registry beside the specification."""

import onnx.defs
import pytest

from pellucid import _native
from scripts.operator_table import PAGE, with_current_table


def test_the_table_is_current():
    page = PAGE.read_text(encoding="utf-8")
    assert page == with_current_table(page), "run `python -m scripts.operator_table`"


def test_a_stale_or_missing_table_is_noticed():
    page = with_current_table(PAGE.read_text(encoding="utf-8"))
    stale = page.replace("`Abs`, ", "", 1)
    assert stale != page == with_current_table(stale)
    with pytest.raises(ValueError, match="has 0"):
        with_current_table("# Operators\n")


def test_the_default_domain_is_whole():
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    assert standard - set(_native.operator_names()) == {"ImageDecoder"}
