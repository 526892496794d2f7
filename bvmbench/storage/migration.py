"""Parsing of stored JSON documents: format check, migration from format 1, and required keys."""

import json
from collections.abc import Iterable

from ..core.errors import InputError
from ..core.typing import Row, StrPath
from ..results.serialization import CURVE_KEY, FORMAT_VERSION, insert_dimension

_STUDY_KEYS = (
    "model distribution metric distances approx marginal n replicates theta0 prior radius level "
    "dim truth interval tolerance seed keep_spread keep_values files fingerprints notes versions "
    "later_versions probes"
).split()
_SUMMARY_KEYS = "n p mean mcse median q05 q95 replicates undefined causes excluded".split()
_SLOPE_KEYS = (
    "slope low high ols window intercept theory nominal limit log_power envelope_holds rate "
    "rate_theory rate_bound verdict"
).split()
_SLOPE_KEYS_SINCE_FORMAT_2 = ("limit_error", "log_power_low", "log_power_high")
_COMPARISON_KEYS = "parameters settings mode mle rows".split()
_COMPARISON_SETTINGS_KEYS = "model prior n response level notes versions".split()
_COMPARISON_ROW_KEYS = "metric approx marginal value error cause".split()


def _require_keys(rows: Iterable[Row], keys: Iterable[str], section: str) -> None:
    required = set(keys)
    for row in rows:
        if missing := required - row.keys():
            raise ValueError(f"{section} lacks the key {min(missing)!r}")


def parse_document(content: bytes, directory: StrPath) -> Row:
    """Parse a document of any supported format, and migrate its `study` section, if any."""
    document = json.loads(content)
    if (version := document["format"]) > FORMAT_VERSION:
        problem = f"format {version} is newer than format {FORMAT_VERSION}; upgrade bvmbench"
        raise InputError("directory", str(directory), problem)
    if "study" in document:
        if version == 1:
            # `probes=None` marks fingerprints that are bytecode hashes, and cannot be recomputed.
            document["study"] |= {"later_versions": [], "probes": None}
        _require_keys([document["study"]], _STUDY_KEYS, "study")
    return document


def parse_study_document(content: bytes, directory: StrPath) -> Row:
    """Parse study.json, migrate its tables, and raise ValueError if a key or row is missing."""
    document = parse_document(content, directory)
    _require_keys([document], ("study", "summary", "slopes"), "the document")
    summary, slopes = document["summary"], document["slopes"]
    if document["format"] == 1:
        _require_keys(summary, (*CURVE_KEY, "n"), "summary")
        summary[:] = map(insert_dimension, summary)
        for row in slopes:
            row |= dict.fromkeys(_SLOPE_KEYS_SINCE_FORMAT_2)
    _require_keys(summary, (*CURVE_KEY, *_SUMMARY_KEYS), "summary")
    _require_keys(slopes, (*CURVE_KEY, *_SLOPE_KEYS), "slopes")
    if len(summary) != len(slopes) * len(document["study"]["n"]):
        raise ValueError("summary lacks rows")
    return document


def parse_comparison_document(content: bytes, directory: StrPath) -> Row:
    """Parse compare.json, and raise ValueError if a key is missing."""
    document = parse_document(content, directory)
    _require_keys([document], _COMPARISON_KEYS, "the document")
    _require_keys([document["settings"]], _COMPARISON_SETTINGS_KEYS, "settings")
    _require_keys(document["rows"], _COMPARISON_ROW_KEYS, "rows")
    return document | {"format": FORMAT_VERSION}
