"""Prints each feature's ratio to its fastest baseline: python -m benchmarks.ratios [WORD ...]"""

import sys

from .cases import CASES
from .timing import measure_case

_HEADERS = "Feature,bvmbench,Baseline,Baseline time,Ratio,Target,Error,Baseline error".split(",")


def _format_error(value: float) -> str:
    return "" if value != value else f"{value:.0e}"


def main(words: list[str]) -> None:
    print("|", " | ".join(_HEADERS), "|\n" + "|---" * len(_HEADERS) + "|")
    for name, build_case in CASES.items():
        if not words or any(word in name for word in words):
            case = build_case()
            product, baselines = measure_case(case)
            fastest = min(baselines, key=lambda key: baselines[key].seconds)
            baseline = baselines[fastest]
            ratio = baseline.seconds / product.seconds
            target = f"{case.target:.3g}" + ("" if ratio >= case.target else ", missed")
            times = [
                f"{measure_implementation.seconds:.3g} s"
                for measure_implementation in (product, baseline)
            ]
            cells = name, times[0], fastest, times[1], f"{float(f'{ratio:.3g}'):g}", target
            print(
                "|",
                " | ".join([*cells, _format_error(product.error), _format_error(baseline.error)]),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
