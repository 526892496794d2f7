"""Redraws the gallery: python plots/redraw.py [NAME ...]"""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import bvmbench as bb

HERE = Path(__file__).parent
EIGHT = "bvm,wald,laplace,moment-matched,skew-bvm,skew-modal,skew-symmetric,skew-quartic"
CUSHINGS = "Type == 'c' ~ Tetrahydrocortisone + Pregnanetriol"


@cache
def exponential() -> Any:
    return bb.rates("exponential", approx="bvm,skew-bvm,skew-modal,skew-quartic", n="10:1e5")


def coverage() -> Any:
    return bb.rates("exponential", metric="coverage,miss-below,miss-above", approx="wald,bvm")


def contraction() -> Any:
    radii = ["2/sqrt(n)", "log(log(n))/sqrt(n)", "sqrt(log(n)/n)", "log(n)/sqrt(n)"]
    return bb.rates("gaussian", metric="tail", radius=radii, n="10:1e8", replicates="exact")


def dimension() -> Any:
    dims = [2, 3, 5, 8, 12, 20, 30]
    return bb.rates("probit", approx="laplace,skew-modal", dim=dims, n=10_000, replicates=24)


def collapse() -> Any:
    options = {"approx": "laplace,skew-symmetric", "n": "1e5:1e8:4", "replicates": 4}
    return bb.rates("multinomial", dim=[16, 32, 64, 128, 256], **options)


def misspecified() -> Any:
    truths = ["gamma(4,8)", "gamma(0.25,0.5)"]
    options = {"metric": "coverage", "approx": "sandwich", "n": "10:1e4", "replicates": 5000}
    return bb.rates("exponential", truth=truths, **options)


def models() -> Any:
    return [bb.rates(model, replicates=200) for model in ("gamma", "probit")]


def cushings() -> Any:
    return bb.compare("probit", bb.cushings(), formula=CUSHINGS, prior="normal(0,5)")


# For each figure: what it is drawn from, and the keywords of `plot`.
GALLERY: dict[str, tuple[Callable[[], Any], dict[str, Any]]] = {
    "rates": (exponential, {}),
    "slopes": (exponential, {"kind": "slopes", "width": "single"}),
    "compensated": (exponential, {"kind": "compensated", "width": "single"}),
    "envelope": (exponential, {"kind": "envelope", "width": "single"}),
    "equivalence": (exponential, {"kind": "equivalence", "match": "skew-modal"}),
    "slide": (exponential, {"width": "slide"}),
    "eight": (lambda: bb.rates("poisson", approx=EIGHT, n="3:1e5"), {"width": "single"}),
    "coverage": (coverage, {"kind": "coverage"}),
    "contraction": (contraction, {"kind": "contraction"}),
    "dimension": (dimension, {"kind": "dimension"}),
    "collapse": (collapse, {"kind": "collapse"}),
    "misspecified": (misspecified, {"kind": "coverage"}),
    "models": (models, {"panels": True}),
    "cushings": (cushings, {}),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or GALLERY:
        source, options = GALLERY[name]
        bb.plot(source(), out=HERE / f"{name}.png", overwrite=True, **options)
