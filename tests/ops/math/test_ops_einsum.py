"""Einsum: the reference kernel, and the matrix products that stand in for it."""

import random

import numpy as np
import pytest
from onnx import helper

from math_checks import gives, kernels_of, refuses
from model_checks import check, ints, make_model, normal
from operator_checks import A, B, check_every_version_and_type

COVERED = {"Einsum"}


def test_every_version_and_type():
    check_every_version_and_type("Einsum", {"Inputs": (A, B), "equation": "ik,jk"}, A @ B.T)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("", [()]),
        (",->", [(), ()]),
        ("ii", [(3, 3)]),
        ("bAa", [(2, 3, 4)]),
        ("i...i -> ...i", [(3, 2, 4, 3)]),
        ("...ij, ...jk", [(5, 1, 2, 3), (4, 3, 2)]),
        ("i...j,j->i...", [(2, 3), (3,)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        ("ij,jk->ik", [(2, 1), (0, 3)]),
        ("ij,jk->ik", [(0, 2), (2, 3)]),
    ],
)
def test_forms_of_equation(equation, shapes):
    inputs = [normal(*shape, seed=i) for i, shape in enumerate(shapes)]
    gives(np.einsum(equation, *inputs), "Einsum", *inputs, equation=equation)


def test_an_ellipsis_left_out_of_the_output_is_summed():
    gives(A.sum(0), "Einsum", A, equation="...i->i")


def test_integers_stay_exact():
    gives(np.int64((1 << 60) + 7), "Einsum", ints(1 << 30, 7), ints(1 << 30, 1), equation="i,i")


def test_a_long_chain_is_contracted_in_pairs():
    # One loop over all labels would take 10^21 steps.
    letters = "abcdefghijklmnopqrstu"
    terms = [letters[i : i + 2] for i in range(20)]
    matrices = [normal(10, 10, seed=i).astype(float) / 3 for i in range(20)]
    gives(np.linalg.multi_dot(matrices), "Einsum", *matrices, equation=",".join(terms))


def test_random_equations():
    rng = random.Random(0)
    for _ in range(150):
        sizes = {letter: rng.randint(1, 4) for letter in "abcde"}
        terms = [rng.choices("abcde", k=rng.randint(0, 4)) for _ in range(rng.randint(1, 4))]
        used = sorted({letter for term in terms for letter in term})
        output = "".join(rng.sample(used, rng.randint(0, len(used))))
        equation = ",".join(map("".join, terms)) + "->" + output
        inputs = []
        for term in terms:
            own = sizes | {rng.choice("abcdefgh"): 1}
            inputs.append(normal(*[own[letter] for letter in term], seed=len(inputs)).astype(float))
        gives(np.einsum(equation, *inputs), "Einsum", *inputs, equation=equation)


def test_random_products_of_views_and_constants():
    rng = random.Random(1)
    for _ in range(200):
        sizes = {letter: rng.choice([1, 2, 3, 5]) for letter in "abcdef"} | {
            "a": rng.choice([7, 18])
        }
        places = {letter: rng.choice(["01", "0y", "1y", "01y"]) for letter in sizes}
        terms = [[letter for letter in sizes if place in places[letter]] for place in "01y"]
        left, right, output = ("".join(rng.sample(term, len(term))) for term in terms)
        nodes, feeds, constants, values = [], {}, {}, []
        for name, term in (("p", left), ("q", right)):
            values.append(normal(*[sizes[letter] for letter in term], seed=len(values)) / 4)
            if not constants and rng.random() < 0.3:
                constants[name] = values[-1]
            else:
                feeds[name + "0"] = values[-1].T.copy()
                nodes.append(helper.make_node("Transpose", [name + "0"], [name]))
        equation = f"{left},{right}->{output}"
        nodes.append(helper.make_node("Einsum", "pq", "y", equation=equation))
        check(make_model(nodes, feeds, constants), feeds, [np.einsum(equation, *values)])


@pytest.mark.parametrize(
    "equation",
    ["bhqd,bhkd->bhqk", "bqhd,bkhd->bhqk", "bqd,bdhk->bqhk", "bqhd,hkd->bqk", "q,k->qk", "qd,d->q"],
)
def test_matrix_products_have_the_tuned_kernel(equation, tmp_path):
    sizes = {"b": 2, "h": 3, "q": 50, "k": 70, "d": 9}
    terms = equation.split("->")[0].split(",")
    feeds = {name: normal(*map(sizes.get, term)) for name, term in zip("pq", terms, strict=True)}
    model = make_model(f'y = Einsum<equation = "{equation}">(p, q)', feeds)
    check(model, feeds, [np.einsum(equation, *feeds.values())])
    assert kernels_of("Einsum", model, feeds, tmp_path) == {"gemm"}


def test_one_weight_is_packed_anew_for_each_equation():
    feeds, w = {"x": normal(2, 2, 2)}, normal(2, 2, 2, 2, 2)
    equations = ["bad,abcde->bce", "abd,abcde->ace", "acd,abcde->abe"]
    equations += ["acb,abcde->cde", "abc,abcde->bde", "cad,abcde->bce", "cbd,abcde->ace"]
    outputs = [f"y{i}" for i in range(len(equations))]
    nodes = [
        helper.make_node("Einsum", "xw", [y], equation=e)
        for y, e in zip(outputs, equations, strict=True)
    ]
    expected = [np.einsum(equation, feeds["x"], w) for equation in equations]
    check(make_model(nodes, feeds, {"w": w}, outputs), feeds, expected)


@pytest.mark.parametrize(
    ("message", "equation", "inputs"),
    [
        ("2 terms for 1 inputs", "ij,jk", [A]),
        ("input 0 must have rank 1", "i", [A]),
        ("input 0 must have rank 3 or more", "i...jk", [A]),
        ("letters and one ellipsis", "i1", [A]),
        ("letters and one ellipsis", "i..", [A]),
        ("letters and one ellipsis", "...i...", [A]),
        ("letters and one ellipsis", "ij->i->j", [A]),
        ("'i' twice in its output", "ij->ii", [A]),
        ("'k' in its output but in no input", "ij->k", [A]),
        ("sizes of 'j' differ: 4 and 3", "ij,jk", [A, B]),
        ("sizes of 'i' differ: 1 and 4", "ii", [A[:1]]),
        ("must have one type", "ij,ij", [A, B.astype(np.float32)]),
    ],
)
def test_bad_input_is_refused(message, equation, inputs):
    refuses(message, "Einsum", inputs, {"equation": equation})
