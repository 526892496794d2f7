"""`reproduce`, which runs claims, and the `Report` of their checks."""

import copy
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tqdm import tqdm

from ..approximations import APPROXIMATIONS
from ..core.errors import lookup_name
from ..core.typing import Row, StrPath
from ..core.values import map_unique
from ..parsing.values import parse_thread_count, split_list
from ..reporting.text import format_number, format_table
from ..results.serialization import FORMAT_VERSION, to_json, to_json_compatible
from ..storage.atomic_files import check_directory_available, write_files
from .context import ClaimContext
from .registry import CLAIMS

_OTHER_SUBSTITUTE_KEYS = ("posterior", "distribution", "distance")


def _format_cell(value: str | float | None, style: str = ".7g") -> str:
    return str(value) if isinstance(value, str | bool) else format_number(value, style)


def _format_claim(claim: Row) -> str:
    rows = []
    for check in claim["checks"]:
        expected = f"{check['relation']} {_format_cell(check['expected'])}".removeprefix("= ")
        measured = _format_cell(check["measured"]) or "none"
        tolerance = _format_cell(check["tolerance"], ".2g")
        status = "ok" if check["holds"] else "FAILS"
        rows.append((check["what"], expected, measured, tolerance, status))
    title = f"{claim['id']}: {'holds' if claim['holds'] else 'FAILS'}"
    table = format_table(rows, ["check", "expected", "measured", "tolerance", ""])
    return f"{title}\n{textwrap.fill(claim['statement'], 100)}\n{table}"


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `reproduce`.

    Attributes
    ----------
    claims : list of dict
        One item per claim, with the keys `id`, `statement`, `holds` and `checks`. A check has the
        keys `what`, `relation`, `expected`, `measured`, `tolerance` and `holds`.
    """

    claims: list[Row]

    @property
    def holds(self) -> bool:
        """Whether every check of every claim passed."""
        return all(claim["holds"] for claim in self.claims)

    def to_dict(self) -> Row:
        """Return a copy of the report as the JSON object that `--json` prints."""
        return copy.deepcopy({"format": FORMAT_VERSION, "claims": self.claims})

    def __repr__(self) -> str:
        total = f"{sum(claim['holds'] for claim in self.claims)} of {len(self.claims)} claims hold."
        return "\n\n".join([*map(_format_claim, self.claims), total])


def reproduce(
    claims: str | Sequence[str] | None = None,
    *,
    substitute: Mapping[str, object] | None = None,
    threads: int | None = None,
    progress: bool = False,
    out: StrPath | None = None,
    overwrite: bool = False,
) -> Report:
    """Check statements of asymptotic theory against measurements.

    Parameters
    ----------
    claims : str or sequence of str, optional
        Names of claims, as a list or separated by commas. The default is every claim that
        `bvmbench list` prints.
    substitute : mapping, optional
        Maps an approximation's name, or "posterior", to the approximation to test instead. The key
        "distribution" replaces the candidates of the claim `finite`, and "distance" replaces the
        metric of the claim `uniform-tv`.
    threads : int, optional
        The number of threads. The default is one per available core.
    progress : bool, default False
        Whether to show a progress bar.
    out : path, optional
        The output directory for claims.json and a PDF and PNG figure per claim.
    overwrite : bool, default False
        Whether the results of other claims in `out` may be replaced.

    Returns
    -------
    Report
        The checks of each claim. `holds` is true if all checks passed.

    Raises
    ------
    InputError
        If a claim or a key of `substitute` is unknown, or `out` holds other results.

    Examples
    --------
    >>> import bvmbench as bb
    >>> bb.reproduce("laplace-binomial").holds
    True
    >>> bb.reproduce("laplace-binomial", substitute={"bvm": "wald"}).holds
    False
    """
    requested_names = split_list(claims or list(CLAIMS))
    names = map_unique(lambda name: lookup_name("claim", name, CLAIMS).name, requested_names)
    for key in substitute or ():
        lookup_name("substitute", key, dict.fromkeys([*APPROXIMATIONS, *_OTHER_SUBSTITUTE_KEYS]))
    thread_count = parse_thread_count(threads)

    def is_superseded(stored: Row) -> bool:
        stored_names = {claim["id"] for claim in stored["claims"]}
        return stored["substituted"] == bool(substitute) and stored_names <= set(names)

    if out is not None:
        from .figures import render_claim_figure

        figure_names = [f"{name}.{suffix}" for name in names for suffix in ("pdf", "png")]
        check_directory_available(out, ["claims.json", *figure_names], overwrite, is_superseded)
    rows, figures = [], {}
    for name in tqdm(names, unit=" claims", disable=not progress):
        claim, context = CLAIMS[name], ClaimContext(substitute or {}, thread_count)
        claim.run(context)
        checks, holds = context.checks, all(check["holds"] for check in context.checks)
        rows.append({"id": name, "statement": claim.statement, "holds": holds, "checks": checks})
        if out is not None:
            figures.update(render_claim_figure(name, context.panels))
    report = Report(to_json_compatible(rows))
    if out is not None:
        document = {**report.to_dict(), "substituted": bool(substitute)}
        files = {"claims.json": to_json(document).encode(), **figures}
        write_files(out, files, overwrite=files if overwrite else ())
    return report
