"""Every expression within the length limit is evaluated or raises one InputError."""

import pickle

import pytest

import bvmbench as bb
from bvmbench.core.errors import InputError
from bvmbench.expressions.graph import make_symbol
from bvmbench.expressions.parser import MAX_LENGTH, parse_expression
from bvmbench.parsing.selection import parse_radius


def compute_tv(prior):
    assert len(prior) <= MAX_LENGTH
    return bb.evaluate("poisson", "tv", "skew-modal", n=20, sum=50, prior=prior)


@pytest.mark.parametrize(
    "prior",
    [
        "-theta" + "+1" * 990,
        "(0" + "-theta" * 300 + ")/300",
        "-theta" + "*2/2" * 490,
        "-theta" + "*theta/theta" * 160,
        "-" * 301 + "theta",
        "(" * 190 + "-theta" + ")" * 190,
        "-" + "abs(" * 155 + "theta" + ")" * 155,
    ],
    ids=lambda prior: prior[:16],
)
def test_long_expression_equals_its_short_form(prior):
    assert compute_tv(prior) == pytest.approx(compute_tv("-theta"), rel=1e-6)
    graph = parse_expression("prior", prior, {"theta": make_symbol("theta")})
    assert pickle.loads(pickle.dumps(graph)) is graph


@pytest.mark.parametrize(
    "prior",
    [
        "-" * 1990 + "theta",
        "(" * 990 + "theta" + ")" * 990,
        "-theta" + "^theta" * 330,
        "-theta^" + "1^" * 990 + "1",
        "-" + "tanh(" * 190 + "theta" + ")" * 190,
        "log(" + "(" * 12 + "theta" + "^63)" * 12 + ")",
    ],
    ids=lambda prior: prior[:16],
)
def test_deep_nesting_is_refused(prior):
    with pytest.raises(InputError, match="nested too deeply"):
        compute_tv(prior)


def test_unsupported_syntax_is_quoted_briefly():
    with pytest.raises(InputError, match="cannot use") as raised:
        compute_tv("-theta*[" + "1+" * 990 + "1]")
    assert len(str(raised.value)) < 300


def test_deep_radius_is_picklable():
    assert pickle.loads(pickle.dumps(parse_radius("-" * 198 + "n")))(4) == 4
