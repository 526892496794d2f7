"""The check that a study extends a stored one, so that it may reuse and replace the stored work."""

from ..core.typing import Row
from ..core.values import format_argument
from ..results.serialization import CURVE_KEY, list_cells, serialize_curve_key
from .atomic_files import create_conflict_error
from .study_state import StoredRun

_FIXED_OPTIONS = ("model", "distribution", "seed", "interval", "keep_values")


def _format_option(value: object) -> str:
    return "none" if value in (None, []) else format_argument(value)


def _describe_omission(option: str, value: object) -> str:
    return f"the stored {option} has {_format_option(value)}, which this study leaves out"


def _describe_dropped_curve(key: Row, new: Row, new_keys: list[Row]) -> str:
    """Name the option of the stored curve `key` that no curve in `new_keys` shares."""
    if key["truth"] in new["truth"] and key["theta0"] not in new["theta0"]:
        return f"the truth {key['truth']} has been edited: its pseudo-true value differs"
    names = [name for name in CURVE_KEY if all(other[name] != key[name] for other in new_keys)]
    if "metric" in names:  # A dropped metric takes its radius or level with it.
        names = [name for name in names if name not in ("radius", "level")]
    name = names[-1] if names else "approx"
    return _describe_omission(name, key[name])


def _list_definitions(study: Row) -> set[str]:
    """Return the keys that the model, approximations and truths would have in `fingerprints`."""
    keys = {f"{kind} {name}" for kind in ("approx", "truth") for name in study[kind]}
    return {f"model {study['model']}", *keys}


def _find_difference(stored: StoredRun, new: Row, new_keys: list[Row]) -> str | None:
    """Describe how `new` would discard or alter stored work. It may omit cells without work."""
    old = stored.study

    def describe_change(name: str) -> str:
        return f"the stored {name} is {_format_option(old[name])}, not {_format_option(new[name])}"

    for name in _FIXED_OPTIONS:
        if old[name] != new[name]:
            return describe_change(name)
    if old["keep_spread"] != new["keep_spread"]:
        return "only one of the two studies has sandwich, which needs whole samples instead of sums"
    counts = {cell_key: cell.count for cell_key, cell in stored.cells.items() if cell.count}
    if old["replicates"] != new["replicates"]:
        if "exact" in (old["replicates"], new["replicates"]):
            return f"the stored replicates are {old['replicates']}, not {new['replicates']}"
        if (count := int(max(counts.values(), default=0))) > new["replicates"]:
            advice = f"any count from {count} finishes the run"
            return f"the stored replicates are {count}, not {new['replicates']} ({advice})"
    if old.get("n_rule") != new.get("n_rule"):
        cells = {(serialize_curve_key(key), n) for key, n in list_cells(new, new_keys)}
        if not counts.keys() <= cells:
            stored_n, new_n = (
                _format_option(study.get("n_rule", study["n"])) for study in (old, new)
            )
            return f"the stored n is {stored_n}, not {new_n}"
    elif "n_rule" in old and (dropped_dims := sorted(set(old["dim"]) - set(new["dim"]))):
        return _describe_omission("dim", dropped_dims)
    stored_sizes = {n for _, n in counts} or set(old["n"])
    if dropped_sizes := sorted(stored_sizes - set(new["n"])):
        return _describe_omission("n", dropped_sizes)
    stored_curves = {curve for curve, _ in counts} or set(map(serialize_curve_key, stored.keys))
    dropped_curves = stored_curves - set(map(serialize_curve_key, new_keys))
    for key in stored.keys:
        if serialize_curve_key(key) in dropped_curves:
            return _describe_dropped_curve(key, new, new_keys)
    if not set(old["tolerance"]) <= set(new["tolerance"]) or (
        old["dim"] == new["dim"] and old["tolerance"] != new["tolerance"]
    ):
        return describe_change("tolerance")
    for definition in _list_definitions(old) & _list_definitions(new):
        if (definition in old["fingerprints"]) != (definition in new["fingerprints"]):
            return f"the {definition} is built in for one study, and user-defined for the other"
    return None


def check_extension(out: str, stored: StoredRun, new: Row, new_keys: list[Row]) -> None:
    """Raise InputError unless the study `new`, with the curves `new_keys`, extends `stored`."""
    if difference := _find_difference(stored, new, new_keys):
        raise create_conflict_error(out, f": {difference}")
