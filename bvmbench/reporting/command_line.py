"""The keywords and the command lines that reproduce a stored study or comparison."""

import shlex
from pathlib import PurePath

from ..core.typing import Row
from ..core.values import format_argument, format_value
from ..results.study_record import SWEEP_OPTIONS

_UNCHANGED_STUDY_OPTIONS = ("distribution", "metric", "n", "replicates", "interval", "seed")
_COMPARISON_OPTIONS = ("distribution", "formula", "prior", "level", "interval", "radius")
_READER_OPTIONS = ("sheet", "separator", "decimal", "thousands", "missing", "encoding")


def extract_study_keywords(study: Row) -> Row:
    """Return the keywords of `rates` that reproduce the stored settings `study`.

    A user's definition that was loaded from a file is given as FILE.py:NAME.
    """
    references = {reference.rpartition(":")[2]: reference for reference in study["files"]}

    def get_reference(kind: str, name: str) -> str:
        return references.get(name, name) if f"{kind} {name}" in study["fingerprints"] else name

    model = study["model"]
    if f"model {model}" in study["fingerprints"] and references:
        # The variable in the file need not have the model's name. The model's file is first.
        model = references.get(model, study["files"][0])
    keywords = {"model": model} | {name: study[name] for name in _UNCHANGED_STUDY_OPTIONS}
    keywords |= {
        name: list(map(format_value, study[name])) or None for name in ("marginal", *SWEEP_OPTIONS)
    }
    keywords["n"] = study.get("n_rule", study["n"])
    keywords["approx"] = [get_reference("approx", name) for name in study["approx"]] or None
    if study["truth"]:
        keywords["theta0"] = None
        keywords["truth"] = [get_reference("truth", name) for name in study["truth"]]
    return keywords | {"tolerance": study["tolerance"][0] if len(study["tolerance"]) == 1 else None}


def _format_command(arguments: list[str], options: Row) -> str:
    for name, value in options.items():
        if value and name in ("metric", "approx", "n") and isinstance(value, list):
            value = ",".join(map(format_argument, value))
        if value is not None and (name, value) != ("interval", "equal-tails"):
            for item in value if isinstance(value, list) else [value]:
                arguments += [f"--{name}", format_argument(item)]
    return shlex.join(["bvmbench", *arguments])


def format_study_command(study: Row, slopes: list[Row]) -> str:
    """Return the `rates` command of `study`, with file references stripped of their directories.

    `--radius` and `--level` are omitted unless a row of `slopes` depends on them.
    """

    def strip_directory(value: object) -> object:
        if isinstance(value, list):
            return list(map(strip_directory, value))
        return PurePath(str(value)).name if value in study["files"] else value

    options = {
        name: strip_directory(value) for name, value in extract_study_keywords(study).items()
    }
    options |= {name: None for name in ("radius", "level") if all(r[name] is None for r in slopes)}
    return _format_command(["rates", str(options.pop("model"))], options)


def format_comparison_command(document: Row) -> str:
    """Return the `compare` command of `document`, with the placeholder DATA for the data file."""
    settings, rows = document["settings"], document["rows"]
    has_data = settings["response"] is not None
    options = {name: settings.get(name) for name in _COMPARISON_OPTIONS}
    for name in ["theta0"] if has_data else ["theta0", "n", "sum", "max"]:
        options[name] = None if settings.get(name) is None else format_argument(settings[name])
    options |= {name: settings.get(name) for name in _READER_OPTIONS}
    options["column"] = None if settings.get("formula") else settings["response"]
    options["metric"] = list(dict.fromkeys(row["metric"] for row in rows))
    names = dict.fromkeys(row["approx"] for row in rows)
    options["approx"] = [name for name in names if name != "posterior"]
    options |= {"marginal": settings["marginal"], "tolerance": settings["tolerance"]}
    data_arguments = ["DATA"] * has_data + ["--drop-missing"] * bool(settings.get("dropped"))
    return _format_command(["compare", settings["model"], *data_arguments], options)
