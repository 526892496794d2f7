"""Coverage of slope intervals, and false verdicts, over random studies with known slopes.

    python -m benchmarks.verdict_calibration [--seed 0] [--studies 240] [--cache DIRECTORY]

The exit status is 1 if coverage is below 93% or any verdict is false.
"""

import argparse
import hashlib
import json
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bvmbench as bb
from bvmbench.core.typing import Row
from bvmbench.parsing.study import StudyOptions, parse_study
from bvmbench.results.serialization import as_float
from bvmbench.study.expected_rates import build_slope_row

MIN_COVERAGE = 0.93
_MODELS = ("gaussian", "bernoulli", "poisson", "exponential") * 4 + ("gamma", "logit")
_SIZE_GRIDS = ("10:1e6", "10:1e6", "10:1e6", "10:1e4", "100:1e5", "10:1e8")
_TV_SLOPES = {"bvm": -0.5, "wald": -0.5, "laplace": -0.5, "skew-bvm": -1.0, "skew-modal": -1.0}
_SUMMARY_SLOPES = {"width": -0.5, "contraction": -0.5, "variance": -1.0}
_METRICS = ("tv", "tv", "tv", "hellinger", "kl", "kolmogorov", "wasserstein", *_SUMMARY_SLOPES)


class CurveOutcome(NamedTuple):
    options: Row
    row: Row
    true_slope: float

    @property
    def is_covered(self) -> bool:
        return bool(self.row["low"] <= self.true_slope <= self.row["high"])

    @property
    def is_false(self) -> bool:
        return self.row["verdict"] not in ("agrees", "inconclusive")


def draw_prior(rng: np.random.Generator, model: str, theta0: float) -> str:
    """A conjugate prior with the weight of 3 to 3,000 observations, centered near or off theta0."""
    weight, shift = 10 ** rng.uniform(0.5, 3.5), rng.normal() * rng.choice([0.03, 0.3, 1.0])
    if model == "gaussian":
        return f"normal({theta0 + shift:.6g},{weight**-0.5:.4g})"
    if model == "bernoulli":
        mean = 1 / (1 + (1 / theta0 - 1) * np.exp(shift))
        return f"beta({1 + weight * mean:.5g},{1 + weight * (1 - mean):.5g})"
    return f"gamma({weight:.5g},{weight / (theta0 * np.exp(shift)):.5g})"


def draw_study_options(rng: np.random.Generator, models: tuple[str, ...] = _MODELS) -> Row:
    """Keywords of `rates`. About two thirds of the studies have an informative prior."""
    model, is_informative = str(rng.choice(models)), rng.random() < 2 / 3
    options: Row = {"model": model, "seed": int(rng.integers(10**6))}
    if model in ("gamma", "logit"):
        options |= {"approx": "laplace,skew-modal", "n": "50:1e4", "replicates": 40}
        if is_informative:
            scale = 10 ** rng.uniform(-1, 0)
            options["prior"] = f"normal({2 if model == 'gamma' else 0},{scale:.3g})"
        return options
    theta0 = round(rng.uniform(0.05, 0.95) if model == "bernoulli" else 10 ** rng.uniform(-1, 1), 4)
    options |= {"theta0": theta0, "metric": str(rng.choice(_METRICS))}
    options["n"] = str(rng.choice(_SIZE_GRIDS))
    options["replicates"] = ("exact", "exact", 300, 2000, 20_000)[rng.integers(5)]
    if options["metric"] not in _SUMMARY_SLOPES:
        # In the Gaussian model the others are exact, or have a slope that depends on the prior.
        names = ["bvm", "wald"] if model == "gaussian" else list(_TV_SLOPES)
        options["approx"] = ",".join(rng.choice(names, 1 + (model != "gaussian"), replace=False))
    if is_informative:
        options["prior"] = draw_prior(rng, model, theta0)
    return options


def get_true_slope(row: Row) -> float:
    """The exponent of the leading term of the posterior's expansion, which is not zero here."""
    if row["metric"] in _SUMMARY_SLOPES:
        return _SUMMARY_SLOPES[row["metric"]]
    tv_slope = _TV_SLOPES[row["approx"]]
    return {"kl": 2 * tv_slope, "wasserstein": tv_slope - 0.5}.get(row["metric"], tv_slope)


def compute_slope_rows(options: Row, cache_directory: Path | None) -> list[Row]:
    """The `slopes` of a study. With a cache, stored means are fitted again, not recomputed."""
    if cache_directory is None:
        return bb.rates(**options, threads=1).slopes
    path = cache_directory / f"{hashlib.sha256(json.dumps(options).encode()).hexdigest()}.json"
    if not path.exists():
        cache_directory.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(bb.rates(**options, threads=1).summary))
    summary = [
        {**row, "mean": as_float(row["mean"]), "mcse": as_float(row["mcse"])}
        for row in json.loads(path.read_text())
    ]
    curves = parse_study(StudyOptions(**options)).build_curves()
    size_count = len(summary) // len(curves)
    return [
        build_slope_row(curve, summary[index * size_count : (index + 1) * size_count])
        for index, curve in enumerate(curves)
    ]


def run_calibration(
    seed: int,
    study_count: int,
    cache_directory: Path | None = None,
    models: tuple[str, ...] = _MODELS,
) -> list[CurveOutcome]:
    rng = np.random.default_rng(seed)
    studies = [draw_study_options(rng, models) for _ in range(study_count)]
    return [
        CurveOutcome(options, row, get_true_slope(row))
        for options in studies
        for row in compute_slope_rows(options, cache_directory)
    ]


def compute_coverage(outcomes: list[CurveOutcome]) -> float:
    """The fraction of the stated intervals that contain the true slope."""
    return float(np.mean([item.is_covered for item in outcomes if item.row["low"] is not None]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--studies", type=int, default=240)
    parser.add_argument("--cache", type=Path, help="directory for the studies' means")
    arguments = parser.parse_args()
    outcomes = run_calibration(arguments.seed, arguments.studies, arguments.cache)
    for label, is_informative in (("default priors", False), ("informative priors", True)):
        group = [item for item in outcomes if ("prior" in item.options) == is_informative]
        interval_count = sum(item.row["low"] is not None for item in group)
        print(
            f"{label}: {len(group)} curves, {interval_count} intervals, "
            f"coverage {compute_coverage(group):.1%}, "
            f"verdicts {dict(Counter(item.row['verdict'] for item in group))}"
        )
    false_outcomes = [item for item in outcomes if item.is_false]
    for item in false_outcomes:
        print(f"false verdict {item.row['verdict']} for {item.row['approx']}: {item.options}")
    print(f"coverage {compute_coverage(outcomes):.1%}, {len(false_outcomes)} false verdicts")
    return int(compute_coverage(outcomes) < MIN_COVERAGE or bool(false_outcomes))


if __name__ == "__main__":
    sys.exit(main())
