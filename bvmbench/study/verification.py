"""Checks that a stored run's definitions and random stream are those of the present process."""

import sys
from collections.abc import Container
from dataclasses import replace

import numpy as np

from ..core.errors import InputError
from ..core.fingerprints import has_fingerprint_changed
from ..core.typing import Row
from ..results.serialization import serialize_curve_key
from ..storage.study_state import StoredRun
from .config import StudyConfig
from .probes import RANDOM_STREAM, compute_probes
from .recomputation import find_changed_curve
from .task_runner import TaskRunner

_PSEUDO_TRUE_TOLERANCE = 0.01  # in standard deviations of the posterior of one observation


def adopt_pseudo_true_values(study: StudyConfig, stored_keys: list[Row]) -> StudyConfig:
    """Return `study` with each truth's θ₀ replaced by the stored one, if the two agree.

    The pseudo-true θ₀ is part of a curve's key, but is computed, so its last digits may vary.
    """
    stored_values = {(key["truth"], key["dim"]): key["theta0"] for key in stored_keys}
    configs = list(study.posterior_configs)
    for index, config in enumerate(configs):
        truth = config.truth
        if truth and (stored := stored_values.get((truth.text, config.model.dim))) is not None:
            tolerance = _PSEUDO_TRUE_TOLERANCE * np.diag(truth.curvature) ** -0.5
            if np.all(abs(np.subtract(stored, truth.theta0)) <= tolerance):
                theta0 = tuple(stored) if isinstance(stored, list) else stored
                configs[index] = replace(config, theta0=theta0, truth=replace(truth, theta0=theta0))
    return replace(study, posterior_configs=configs)


def _find_edited_source(stored: Row, current: Row) -> str | None:
    """Return the first subject whose fingerprint differs between the two settings."""
    for subject, digest in stored["fingerprints"].items():
        if has_fingerprint_changed(digest, current["fingerprints"].get(subject, digest)):
            return subject
    return None


def _find_changed_cell(
    runner: TaskRunner, stored: StoredRun, sizes: Container[int], has_numpy_changed: bool
) -> str | None:
    """Recompute the stored cells at `sizes`, and describe the first that is not reproduced."""
    for process_index, n in filter(lambda stream: stream[1] in sizes, runner.list_streams()):
        simulation = runner.get_simulation(process_index, n)
        cells = {
            index: stored.cells[key]
            for index, curve in simulation.curves.items()
            if (key := (serialize_curve_key(curve.get_key()), n)) in stored.cells
        }
        is_exact = stored.study["replicates"] == "exact"
        is_exhaustive = has_numpy_changed and not simulation.is_sampled
        if curve := find_changed_curve(simulation, cells, is_exact, is_exhaustive):
            return f"{curve.metric.name} of {curve.request.subject} at n = {n}"
    return None


def verify_stored_run(
    runner: TaskRunner, stored: StoredRun, option: str, directory: str | None, sizes: Container[int]
) -> Row:
    """Return the settings to store for `runner.study` as a continuation of `stored`.

    Raises InputError for `option`, with the value `directory`, if a fingerprint, a probe or a cell
    at one of `sizes` is not reproduced. Cells are recomputed only for format 1, or after a change
    of NumPy's minor version.
    """
    old, new = stored.study, runner.study.to_dict()
    history = [old["versions"], *old["later_versions"]]
    initial_versions = ", ".join(f"{name} {version}" for name, version in old["versions"].items())

    def create_error(problem: str) -> InputError:
        advice = "; choose another directory, or use overwrite" * (option == "out")
        return InputError(option, directory, problem + advice)

    if old["probes"] is not None and (subject := _find_edited_source(old, new)):
        raise create_error(f"the {subject} has been edited since the run was stored")
    probes, changed_probe = compute_probes(runner, old["probes"] or [])
    if changed_probe:
        subject = changed_probe["subject"]
        reason = "has changed" if subject == RANDOM_STREAM else "has been edited or has changed"
        raise create_error(
            f"the {subject} {reason}: the stored values at n = {changed_probe['n']} are not "
            f"reproduced (the run began with {initial_versions})"
        )
    old_numpy, new_numpy = (
        entry["numpy"].split(".")[:2] for entry in (history[-1], new["versions"])
    )
    has_numpy_changed = old_numpy != new_numpy and old["replicates"] != "exact"
    if stored.cells and (old["probes"] is None or has_numpy_changed):
        if has_numpy_changed:
            print("bvmbench: NumPy has changed; verifying the stored results.", file=sys.stderr)
        if cell := _find_changed_cell(runner, stored, sizes, has_numpy_changed):
            causes = [f"the {subject} has been edited" for subject in old["fingerprints"]]
            causes.append(f"the random stream or bvmbench has changed since {initial_versions}")
            raise create_error(f"the stored {cell} is not reproduced: {', or '.join(causes)}")
    later_versions = history[1:] + [new["versions"]] * (new["versions"] != history[-1])
    return new | {"versions": history[0], "later_versions": later_versions, "probes": probes}
