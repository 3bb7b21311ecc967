"""MoE and QMoE against their formula, and against onnxruntime where it has a CPU kernel."""

import ml_dtypes
import numpy as np
import pytest

from dialect_checks import foreign_model
from expert_models import SWIGLU, experts
from model_checks import LEVELS, assert_same, check, floats, load, run_onnxruntime, run_traced
from pellucid import errors

COVERED = {"com.microsoft.MoE", "com.microsoft.QMoE"}

TOP_2 = {"k": 2, "normalize_routing_weights": 1}
INT4 = {"expert_weight_bits": 4}
KINDS = [pytest.param({}, id="MoE"), pytest.param(INT4 | {"block_size": 16}, id="QMoE")]
CLAMPED = SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7}


def check_formula(case, tolerance=1e-5):
    check(case.model(), case.feeds, [case.expected], rtol=tolerance, atol=tolerance)


def check_both(case, tolerance=1e-5):
    check_formula(case, tolerance)
    assert_same(run_onnxruntime(case.model(), case.feeds), [case.expected], tolerance, tolerance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize(
    "activation",
    [{"activation_type": name} for name in ("relu", "gelu", "silu", "identity")]
    + [SWIGLU, CLAMPED],
    ids=str,
)
def test_activations(kind, bias, activation):
    check_both(experts(bias=bias, **kind, **activation, **TOP_2))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "form",
    [
        CLAMPED | {"swiglu_fusion": 2},
        CLAMPED | {"swiglu_fusion": 0, "fc3": True},
        CLAMPED | {"swiglu_limit_after_activation": 1},
        {"activation_type": "silu", "fc3": True},
        {"activation_type": "relu", "fc3": True},
        {"activation_type": "relu2"},
        {"activation_type": "geglu", "swiglu_fusion": 1},
        {"activation_type": "geglu", "swiglu_fusion": 2},
    ],
    ids=str,
)
def test_forms_that_onnxruntime_has_only_for_cuda(kind, form):
    check_formula(experts(**kind, **form, **TOP_2))


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("block", [0, 16, 32])
@pytest.mark.parametrize("zero_points", [False, True])
def test_quantized_weights(bits, block, zero_points):
    blocks = {"block_size": block} if block else {}
    case = experts(
        inner=96, expert_weight_bits=bits, zero_points=zero_points, **blocks, **SWIGLU, **TOP_2
    )
    check_formula(case)
    # For these it rounds the activations to int8, whatever the accuracy level.
    tolerance = 0.05 if (bits, block) in ((2, 32), (8, 16), (8, 32)) else 1e-5
    assert_same(run_onnxruntime(case.model(), case.feeds), [case.expected], tolerance, tolerance)


def test_layers_of_different_widths_and_partial_blocks():
    widths = {"expert_weight_bits": 4, "fc1_expert_weight_bits": 2, "fc3_expert_weight_bits": 8}
    check_formula(experts(hidden=44, inner=38, fc3=True, zero_points=True, block_size=16, **widths))


@pytest.mark.parametrize("k", [1, 3, 5])
def test_weights_are_normalized_only_on_request(k):
    check_both(experts(k=k))
    # onnxruntime's CPU kernel for QMoE normalizes them regardless.
    check_formula(experts(k=k, **INT4))


@pytest.mark.parametrize("normalizes", [0, 1])
def test_router_weights_mix_what_the_logits_choose(normalizes):
    check_both(experts(mixing=True, k=2, normalize_routing_weights=normalizes, **INT4))


@pytest.mark.parametrize("kind", KINDS)
def test_the_sparse_mixer_weighs_an_expert_against_its_close_rivals(kind):
    logits = floats([1, 5, 2, 3, 0], [10, 9.9, 0, 9.75, 9.6], [-3, -3.01, -3.02, -9, -3.5])
    case = experts(tokens=(3,), logits=logits, k=2, use_sparse_mixer=1, **kind)
    check_formula(case)
    # Without close rivals, both experts count in full.
    whole = experts(tokens=(3,), logits=logits.clip(0) // 3, **kind, **TOP_2)
    assert not np.allclose(case.expected[0], whole.expected[0], atol=0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_the_last_expert_wins_a_tie(kind):
    check_both(experts(tokens=(2,), logits=floats([0] * 5, [1, 2, 1, 1, 0]), **kind, **TOP_2))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tokens", [(1,), (0,), (2, 0), (1, 70)])
def test_numbers_of_tokens(kind, tokens):
    check_formula(experts(tokens, **kind, **SWIGLU, **TOP_2))


@pytest.mark.parametrize("kind", KINDS)
def test_half_types(kind):
    check_both(experts(dtype=np.float16, **kind, **SWIGLU, **TOP_2), 5e-3)
    check_formula(experts(dtype=np.float16, **kind, **SWIGLU, **TOP_2), 1e-3)
    check_formula(experts(dtype=ml_dtypes.bfloat16, **kind, **SWIGLU, **TOP_2), 8e-3)


def test_half_weights_stay_so_between_widened_nodes(tmp_path):
    case = experts(dtype=np.float16, **SWIGLU, **TOP_2)
    model = foreign_model("x = Neg(u)  z = Neg(y)", {}, outputs="z")
    feeds = {"u": -case.feeds["x"], "p": case.feeds["p"]}
    before, after = model.graph.node
    model = foreign_model([before, case.node(), after], feeds, case.constants, "z")
    outputs, steps = run_traced(model, feeds, LEVELS[-1], tmp_path)
    assert_same(outputs, [-case.expected], 1e-3, 1e-3)
    (step,) = (step for step in steps if step["op_name"] == "MoE")
    assert int(step["parameter_size"]) == sum(each.nbytes for each in case.constants.values())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("inner", [32, 48])
def test_the_first_exports_name_the_axes_in_the_other_order(kind, inner):
    case = experts(inner=inner, **kind, **SWIGLU, **TOP_2)
    for name, depth in ("w1", 32), ("w2", inner):
        case.constants[name] = case.constants[name].reshape(5, depth, -1)
    check_formula(case)


@pytest.mark.parametrize("kind", KINDS)
def test_weights_may_be_inputs(kind):
    case = experts(**kind, **SWIGLU, **TOP_2)
    case.feeds, case.constants = case.feeds | case.constants, {}
    check_formula(case)


@pytest.mark.parametrize("level", LEVELS)
def test_nan_reaches_its_own_token_alone(level):
    case = experts(tokens=(3,), logits=floats(*[[3, 2, 1, 0, 0]] * 3), **TOP_2)
    case.feeds["x"][0, 7] = case.feeds["p"][1, 3] = case.constants["w1"][4] = np.nan
    case.expected[:2] = np.nan
    assert_same(load(case.model(), level).run(None, case.feeds), [case.expected])


def changed(**changes):
    """A value of None leaves the input out, and a function gives the new one."""
    case = experts(zero_points=True, block_size=16, **INT4)
    for name, change in changes.items():
        place = next((d for d in (case.feeds, case.constants) if name in d), case.attributes)
        place[name] = change(place[name]) if callable(change) else change
        if change is None:
            del place[name]
    return case


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"k": 6}, "'k' is 6, but there are 5 experts"),
        ({"k": 0}, "'k' must be positive"),
        ({"activation_type": "tanh"}, "unknown value 'tanh'"),
        ({"activation_type": "swiglu"}, "needs either a 'swiglu_fusion' of 1 or 2, or the weights"),
        (SWIGLU, r"the weights of fc1 must have shape \[5, 96, 16\]"),
        ({"swiglu_fusion": 3}, "'swiglu_fusion' must be 0, 1 or 2"),
        ({"use_sparse_mixer": 1}, "the sparse mixer needs a 'k' of 2"),
        ({"expert_weight_bits": 3}, "weights of 3 bits are not supported"),
        ({"quant_type": "fp4"}, "'fp4' is not supported"),
        ({"weights_prepacked": 1}, "prepacked"),
        ({"block_size": 24}, "power of two"),
        ({"block_size": None}, r"the scales of fc2 must have shape \[5, 32, 1\]"),
        ({"w2": None}, "the weights of fc2 are missing"),
        ({"s1": None}, "the scales of fc1 are missing"),
        ({"w1": lambda w: w[:4]}, "the weights of fc1 must have shape"),
        ({"w1": lambda w: w.view(np.int8)}, "weights cannot be of type int8"),
        ({"w2": lambda w: w[..., :0]}, "do not suit a hidden size of 32"),
        ({"w2": lambda w: w[0]}, "the weights of fc2 must have rank 3"),
        ({"z2": lambda z: z[..., :1]}, "the zero points of fc2 must have shape"),
        ({"b1": lambda b: b[:, 1:]}, "the bias of fc1 must have shape"),
        ({"b2": np.float16}, "must have one type"),
        ({"p": lambda p: p[1:]}, r"router_probs must have shape \[6, 5\]"),
        ({"x": lambda x: x[None]}, "rank 2 or 3"),
        ({"x": lambda x: x[..., :0]}, "do not suit a hidden size of 0"),
        ({"x": lambda x: x[..., :31]}, "must fill whole bytes"),
    ],
)
def test_what_cannot_run_is_refused_with_its_cause(changes, cause):
    case = changed(**changes)
    with pytest.raises((errors.InvalidGraph, errors.RuntimeException), match=f"QMoE.*{cause}"):
        load(case.model(), LEVELS[-1]).run(None, case.feeds)
