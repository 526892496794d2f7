"""The command-line options. Values stay strings, so that the Python API does all validation."""

from collections.abc import Callable
from typing import Any

import click

from ..core.errors import InputError

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

_OPTIONS = {  # the metavar and the help text
    "metric": ("NAMES", "Comma-separated metrics."),
    "approx": ("NAMES", "Comma-separated approximations, or FILE.py:NAME."),
    "marginal": ("NAME", "A parameter, a pair 'a,b', all, all-mean, all-max or joint."),
    "theta0": ("VALUE", "The true parameter; a vector is 2,2."),
    "prior": ("PRIOR", "Such as 'gamma(2,1)', or 'shape=flat,rate=gamma(2,1)'."),
    "radius": ("EXPR", "For tails: arithmetic in n.  [default: sqrt(log(n)/n)]"),
    "level": ("LEVEL", "For intervals and contraction.  [default: 0.95]"),
    "dim": ("P", "Parameters of a regression or multinomial.  [default: 3]"),
    "truth": ("DIST", "The data's distribution, such as 'gamma(4,8)', or FILE.py:NAME."),
    "interval": ("KIND", "equal-tails or highest-density.  [default: equal-tails]"),
    "distribution": ("DIST", "For finite: one candidate, such as 'poisson(3)'."),
    "tolerance": ("ERROR", "Relative error of integrals that have no closed form."),
    "replicates": ("COUNT", "Data sets at each size, or 'exact'.  [default: by model]"),
    "seed": ("SEED", "[default: 0]"),
    "match": ("APPROX", "Find the n that the others need to match this one's error."),
    "threads": ("COUNT", "[default: every core]"),
    "scheduler": ("ADDRESS", "Run on this Dask scheduler."),
    "device": ("DEVICE", "cpu or cuda.  [default: cpu]"),
    "column": ("NAME", "The column that holds the observations."),
    "formula": ("FORMULA", "For regressions, such as 'y ~ a + b'."),
    "weights": ("NAME", "The column of frequency weights: the count of each row."),
    "sheet": ("NAME", "The workbook's sheet.  [default: the one with the columns]"),
    "separator": ("CHAR", "Between cells: tab, a space or one of ,;|:  [default: inferred]"),
    "decimal": ("MARK", "The decimal mark, '.' or ','.  [default: inferred]"),
    "thousands": ("MARK", "The thousands separator: a point, comma, space or apostrophe."),
    "missing": ("CODE", "A missing-value code, replacing NA and the other defaults."),
    "encoding": ("NAME", "The text encoding, such as cp1252 or utf-16.  [default: UTF-8]"),
    "sum": ("VALUE", "The sum of the observations, or each category's count."),
    "max": ("VALUE", "For uniform: the largest observation."),
    "index": ("INDEX", "The replicate, counted from 0."),
    "kind": (
        "KIND",
        "rates, slopes, compensated, envelope, coverage, contraction, equivalence, "
        "dimension or densities.",
    ),
    "width": ("WIDTH", "single, double or slide.  [default: double]"),
    "label": ("TEXT", "A run's name in the legend."),
    "format": ("FORMAT", "md, tex or html.  [default: from --out, or md]"),
    "out": ("DIRECTORY", "Write the results and figures here."),
}
_FLAGS = {
    "keep-values": "Keep every replicate's values, as .npy files in --out.",
    "drop-missing": "Drop rows with missing values, and report their count.",
    "panels": "Give each run its own panels, instead of overlaying them.",
    "overwrite": "Replace existing results.",
    "json": "Print one JSON document.",
}
# The catalog section that completes each option.
_SECTIONS = {"metric": "metrics", "approx": "approximations", "match": "approximations"}


def create_completer(section: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Return a shell completer of the last comma-separated name, from a section of the catalog."""

    def complete_name(context: click.Context, parameter: click.Parameter, text: str) -> list[str]:
        from .catalog import build_sections

        head, comma, start = text.rpartition(",")
        return [head + comma + name for name in build_sections()[section] if name.startswith(start)]

    return complete_name


def add_option(
    name: str, metavar: str, help_text: str, is_repeatable: bool = False, **settings: Any
) -> Decorator:
    """Declare `--name`. The value is None if absent, and otherwise a list if `is_repeatable`."""

    def collect_values(
        context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
    ) -> str | list[str] | None:
        if len(values) > 1 and not is_repeatable:
            raise InputError(name, None, f"may be given only once; got {len(values)} values")
        return (list(values) if is_repeatable else values[0]) if values else None

    if name in _SECTIONS:
        settings["shell_complete"] = create_completer(_SECTIONS[name])
    elif name == "out":
        settings["type"] = click.Path()
    settings |= {"metavar": metavar, "help": help_text + " Repeats." * is_repeatable}
    return click.option(f"--{name}", multiple=True, callback=collect_values, **settings)


def add_options(names: str) -> Decorator:
    """Declare the space-separated `names` of `_OPTIONS` and `_FLAGS`. A final + allows repeats."""

    def decorate_command(command: Command) -> Command:
        for token in reversed(names.split()):
            if (name := token.rstrip("+")) in _FLAGS:
                command = click.option(f"--{name}", is_flag=True, help=_FLAGS[name])(command)
            else:
                command = add_option(name, *_OPTIONS[name], is_repeatable=name != token)(command)
        return command

    return decorate_command
