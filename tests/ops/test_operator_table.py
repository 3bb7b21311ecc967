"""The manual's table of operators."""

import pytest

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
