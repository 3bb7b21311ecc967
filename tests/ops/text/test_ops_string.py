"""The operators on strings, and the counting of n-grams."""

import functools
import random
import re
import unicodedata

import numpy as np
import pytest

import ml_checks
from ml_checks import check_like_onnxruntime, check_refused, check_values, strings
from model_checks import floats, ints

COVERED = {"RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer"}

node_model = functools.partial(ml_checks.node_model, domain="")


def test_concat_broadcasts_both_inputs():
    case = node_model("StringConcat", [strings([["a"], ["é\0"]]), strings(["", "xy"])])
    check_values(case, strings([["a", "axy"], ["é\0", "é\0xy"]]))
    check_refused(node_model("StringConcat", [strings(["a"]), ints(1)]), "one type")


@pytest.mark.parametrize("delimiter", [None, ",", "ab", "é"])
@pytest.mark.parametrize("maxsplit", [None, 0, 1, 3])
def test_split_is_pythons(delimiter, maxsplit):
    rng = random.Random(0)
    texts = ["".join(rng.choices("ab,é \t\n\u3000", k=i % 12)) for i in range(60)]
    limit = -1 if maxsplit is None else maxsplit
    rows = [(text if delimiter else text.strip()).split(delimiter, limit) for text in texts]
    width = max(map(len, rows))
    padded = strings([row + [""] * (width - len(row)) for row in rows])
    x = strings(texts).reshape(6, 10)
    case = node_model("StringSplit", [x], 2, delimiter=delimiter, maxsplit=maxsplit)
    check_values(case, padded.reshape(6, 10, width), ints(*map(len, rows)).reshape(6, 10))


@pytest.mark.parametrize(("action", "change"), [("LOWER", str.lower), ("UPPER", str.upper)])
def test_case_is_changed_in_every_script(action, change):
    def is_old(text):  # Whatever Python's version of Unicode.
        return len(text) == 1 and unicodedata.ucd_3_2_0.category(text) not in ("Cn", "Cs")

    codes = [*range(0x2200), *range(0x2400, 0x2500), *range(0xFF00, 0xFF60), 0x10400, 0x10428]
    letters = [c for c in map(chr, codes) if is_old(c) and is_old(change(c))]
    case = node_model("StringNormalizer", [strings(letters)], case_change_action=action)
    check_values(case, strings([change(c) for c in letters]))


def test_stopwords_are_found_whatever_their_case():
    x = strings([["ΟΔΟΣ", "Привет", "Straße", "οδοσ"]])
    options = {"stopwords": ["οδος", "ПРИВЕТ"], "locale": "xx_XX"}
    case = node_model("StringNormalizer", [x], case_change_action="UPPER", **options)
    check_values(case, strings([["STRAßE"]]))
    check_values(node_model("StringNormalizer", [x], is_case_sensitive=1, **options), x)
    check_refused(node_model("StringNormalizer", [x.reshape(2, 2)]), r"\[C\] or \[1, C\]")


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("a|ab", ["a", "ab"], ["", "abc", "ba"]),
        (".", ["é", "😀", "\0"], ["\n", "ab"]),
        (r"\p{Greek}+\P{L}", ["λπ1"], ["lp1", "λπ"]),
        (r"[\p{Lu}\d]+", ["É1Ж"], ["é"]),
        ("(?i)ék", ["ÉK", "é\u212a"], ["ek"]),
        (r"[[:alpha:]]\s\w", ["a _"], ["é _", "a\u3000_"]),
    ],
)
def test_a_pattern_must_match_all_of_the_text(pattern, matching, others):
    case = node_model("RegexFullMatch", [strings(matching + others)], pattern=pattern)
    check_values(case, np.array([True] * len(matching) + [False] * len(others)))


def test_a_pattern_that_would_backtrack_forever_ends():
    x = strings(["a" * 100_000, "a" * 100_000 + "b"])
    check_values(node_model("RegexFullMatch", [x], pattern="(a*|aa)*b"), np.array([False, True]))


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(a", "missing ): (a"),
        ("[b-a]", "invalid character class range: b-a"),
        ("a{2,1}", "invalid repetition size"),
        ("(a{1000}){1000}", "invalid repetition size"),
        (r"(a)\1", "invalid escape sequence"),
        ("(?=a)", "invalid perl operator"),
        (b"\xff", "invalid UTF-8"),
        (r"\pL{1000}", "too large"),
        pytest.param("(" * 5000, "missing )", id="deep"),
    ],
)
def test_a_bad_pattern_is_refused_and_not_logged(capfd, pattern, message):
    case = node_model("RegexFullMatch", [strings(["a"])], pattern=pattern)
    check_refused(case, re.escape(message))
    assert capfd.readouterr().err == ""


def tf_idf(x, **changes):
    pool = [0, 1, 2, 0, 1, 1, 1, 2, 0, 0, 1, 2, 1, 1, 1]
    attributes = {
        "pool_strings": [str(token) for token in pool] if x.dtype == object else None,
        "pool_int64s": None if x.dtype == object else pool,
        "ngram_counts": [0, 3, 9],
        "ngram_indexes": list(range(8)),
        "weights": [0.5 + i for i in range(8)],
        "mode": "TF",
        "min_gram_length": 1,
        "max_gram_length": 3,
        "max_skip_count": 0,
    }
    return node_model("TfIdfVectorizer", [x], **attributes | changes)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("least", "most", "skip"), [(1, 3, 0), (1, 2, 2), (2, 3, 40), (3, 3, 1)])
def test_ngrams_are_counted(mode, least, most, skip):
    x = np.random.default_rng(0).integers(0, 4, (3, 20))
    options = {"min_gram_length": least, "max_gram_length": most, "max_skip_count": skip}
    for tokens in x, x[0].astype(np.int32), x.astype(str).astype(object):
        check_like_onnxruntime(tf_idf(tokens, mode=mode, **options))


def test_a_weight_belongs_to_the_ngram_not_to_its_column():
    case = tf_idf(ints(0, 0, 3, 2), mode="TFIDF", ngram_indexes=list(range(7, -1, -1)))
    check_values(case, floats(0, 0, 0, 0, 0, 2.5, 0, 1))
    check_values(tf_idf(np.zeros((2, 0), np.int64)), np.zeros((2, 8), np.float32))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ngram_counts": [0, 4, 9]}, "does not divide the pool into 2-grams"),
        ({"ngram_counts": [0, 99]}, "does not divide the pool into 1-grams"),
        ({"ngram_indexes": [0]}, "'ngram_indexes' must have 8 elements"),
        ({"ngram_indexes": [-1] * 8}, "no negative one"),
        ({"weights": [1.0]}, "'weights' must have 8 elements"),
        ({"min_gram_length": 0}, "no n-grams of 0 to 3 tokens"),
        ({"pool_strings": ["a"]}, "exclude each other"),
    ],
)
def test_bad_ngram_tables_are_refused(changes, message):
    check_refused(tf_idf(ints(1, 2), **changes), message)
