"""Probes: a few outputs of the random stream and of the user's definitions, at every sample size.

They are stored with a study and recomputed before it is resumed, extended or replayed. A probe
calls the user's function directly, so it does not depend on bvmbench's integration rules.
"""

import json
from collections.abc import Iterator

import numpy as np

from ..core.errors import InputError
from ..core.typing import Array, Row
from ..evaluation.request import EvaluationRequest
from ..evaluation.validation import probe_approximation
from ..generators.base import Datasets
from ..results.serialization import to_json_compatible
from .processes import DataGeneratingProcess, get_process
from .simulation import Simulation, get_data_array
from .task_runner import TaskRunner

RANDOM_STREAM = "random stream"  # the subject of a probe of data that no user code draws
_STATISTIC_COUNT = 1024  # draws of a sufficient statistic in a probe of the stream
_OBSERVATION_COUNT = 4096  # minimum number of observations in a probe of whole samples
_DATASET_COUNT = 3  # data sets in a probe of an approximation
# The wide probe of an approximation: quantiles of the data, and multiples of the default points,
# which reach about 6 standard deviations.
_SPANNING_STATISTIC_RANKS = np.array([0, 0.001, 0.025, 0.2, 0.5, 0.8, 0.975, 0.999, 1])
_SPANNING_SAMPLE_RANKS = np.array([0.0, 1.0])  # each needs a numerical posterior
_MAX_RANKED_DATASETS, _MAX_RANKED_OBSERVATIONS = 256, 1 << 17
_WIDE_POINT_SCALES = (1.0, -2.5, 4.5)
_ROUNDING_TOLERANCE = 1e-10
_SUPPORT_POINTS = np.array([-1e9, -10, -1, -0.5, 0, 0.5, 1, 1.5, 2, 10, 100, 1e9])

_Probes = Iterator[tuple[Row, Array]]  # each probe, with the absolute tolerances of its values


def _serialize_probe_key(probe: Row) -> str:
    return json.dumps([probe["subject"], probe["setting"], probe["n"]], sort_keys=True)


def _create_probe_key(subject: str, process: DataGeneratingProcess, n: int) -> Row:
    truth = process.truth
    source = {"truth": truth.text} if truth else {"theta0": to_json_compatible(process.theta0)}
    return {"subject": subject, "setting": {"dim": process.model.dim, **source}, "n": n}


def _summarize_draws(draws: Array) -> tuple[Array, Array]:
    """Return each column's first value, last value and position-weighted mean, and tolerances."""
    draws = np.asarray(draws, float)
    columns = np.atleast_2d(draws.T) if draws.ndim < 3 else np.hstack(list(draws))
    weights = np.linspace(0.5, 1.5, columns.shape[1]) / columns.shape[1]
    summary = np.array([columns[:, 0], columns[:, -1], np.einsum("cn,n->c", columns, weights)])
    scale = 1e-13 * abs(summary).max(axis=0) + _ROUNDING_TOLERANCE * np.ptp(columns, axis=1)
    return summary.ravel(), np.tile(scale, 3)


def _probe_model(process: DataGeneratingProcess, observations: Array) -> tuple[Array, Array]:
    """Return the model's bounds, support and probe matrices at and near θ₀, and tolerances."""
    model, theta = process.model, np.atleast_1d(process.theta0)
    nearby_theta = theta + 0.3 * np.minimum(abs(theta) + 0.1, model.bounds[1] - theta)
    matrices = model.compute_probe_matrices((theta, nearby_theta), observations, _OBSERVATION_COUNT)
    exact_values = list(model.bounds)
    if model.support:
        exact_values.append(model.support.contains_values(_SUPPORT_POINTS))
    scales = [np.sqrt(abs(np.outer(matrix.diagonal(), matrix.diagonal()))) for matrix in matrices]
    values = np.concatenate([*exact_values, *map(np.ravel, matrices)], dtype=float)
    scale = np.concatenate([*map(np.zeros_like, exact_values), *map(np.ravel, scales)], dtype=float)
    return values, 1e-8 * np.nan_to_num(scale, posinf=0.0)


def _generate_data_probes(process: DataGeneratingProcess, simulation: Simulation) -> _Probes:
    """Yield the probes of the first block's draws, and of a user's model."""
    model, truth, n = process.model, process.truth, simulation.n
    count = -(-_OBSERVATION_COUNT // n) if simulation.is_sampled else _STATISTIC_COUNT
    count = min(count, simulation.block_size)
    draws = get_data_array(simulation.draw_block(0, count))
    values, tolerances = _summarize_draws(draws)
    subject = RANDOM_STREAM
    if truth.fingerprint if truth else model.is_user_defined:
        option, name = ("truth", truth.text) if truth else ("model", model.name)
        subject = f"simulator of the {option} {name}"
        repeated_values, _ = _summarize_draws(get_data_array(simulation.draw_block(0, count)))
        if not (abs(repeated_values - values) <= tolerances).all():
            problem = "two calls with one seed gave different samples; draw only from `rng`"
            raise InputError(option, name, problem)
    yield _create_probe_key(subject, process, n) | {"values": values}, tolerances
    if model.is_user_defined:
        values, tolerances = _probe_model(process, draws[0])
        yield _create_probe_key(f"model {model.name}", process, n) | {"values": values}, tolerances


def _select_spanning_datasets(simulation: Simulation) -> Datasets:
    """Return data sets of block 0 whose mean responses span the range, with both extremes."""
    count, ranks = simulation.block_size, _SPANNING_STATISTIC_RANKS
    if simulation.is_sampled:
        count = min(count, _MAX_RANKED_DATASETS, -(-_MAX_RANKED_OBSERVATIONS // simulation.n))
    datasets = simulation.draw_block(0, count)
    if isinstance(datasets, np.ndarray):
        responses = datasets.reshape(count, -1)[:, 0]
    else:
        responses, ranks = datasets.observations[:, -1].mean(axis=1), _SPANNING_SAMPLE_RANKS
    positions = np.unique(np.round(ranks * (count - 1)).astype(int))
    return datasets[np.argsort(responses, kind="stable")[positions]]


def _probe_approximation(
    request: EvaluationRequest, probe: Row, datasets: Datasets, previous: Row
) -> tuple[Row, Array]:
    """Complete `probe` on `datasets`, or on the statistics and points of the `previous` probe."""
    assert request.approximation
    if isinstance(datasets, np.ndarray):
        datasets = probe["statistics"] = np.array(previous.get("statistics", datasets), float)
    batch, points = request.config.build_posterior(probe["n"], datasets), previous.get("points")
    if points is None and "range" in probe["setting"]:
        points = probe_approximation(request.approximation, batch)[0]
        center = points.mean(axis=1, keepdims=True)
        points = np.hstack([center + scale * (points - center) for scale in _WIDE_POINT_SCALES])
    points, values, tolerances = probe_approximation(request.approximation, batch, points)
    return probe | {"points": points, "values": values}, tolerances


def _generate_approximation_probes(simulation: Simulation, stored: dict[str, Row]) -> _Probes:
    """Yield two probes of each user approximation: on typical data, and across the data's range."""
    requests = {
        (request.config, request.approximation): request
        for request in (curve.request for curve in simulation.curves.values())
        if request.approximation and not request.approximation.is_built_in
    }
    if not requests:
        return
    typical_datasets = simulation.draw_block(0, min(_DATASET_COUNT, simulation.block_size))
    spanning_datasets = _select_spanning_datasets(simulation)
    for (config, _), request in requests.items():
        key = _create_probe_key(f"approx {request.subject}", get_process(config), simulation.n)
        key["setting"]["prior"] = config.prior.text
        previous = stored.get(_serialize_probe_key(key), {})
        yield _probe_approximation(request, dict(key), typical_datasets, previous)
        key["setting"] = key["setting"] | {"range": "wide"}
        previous = stored.get(_serialize_probe_key(key), {})
        try:
            yield _probe_approximation(request, dict(key), spanning_datasets, previous)
        except InputError:  # a short study may never draw the data on which the function raises
            yield key | {"values": np.empty(0)}, np.empty(0)


def _generate_probes(runner: TaskRunner, stored: dict[str, Row]) -> _Probes:
    for index, n in runner.list_streams():
        process, simulation = runner.processes[index], runner.get_simulation(index, n)
        if runner.study.replicates:  # an exact study draws nothing
            yield from _generate_data_probes(process, simulation)
        yield from _generate_approximation_probes(simulation, stored)


@np.errstate(all="ignore")
def compute_probes(runner: TaskRunner, stored_probes: list[Row]) -> tuple[list[Row], Row | None]:
    """Return the probes of `runner.study`, and the first of `stored_probes` that differs, or None.

    A stored probe that is reproduced is returned unchanged, so that differences cannot accumulate.
    """
    stored = {_serialize_probe_key(probe): probe for probe in stored_probes}
    probes: list[Row] = []
    for probe, tolerances in _generate_probes(runner, stored):
        if previous := stored.get(_serialize_probe_key(probe)):
            actual, expected = probe["values"], np.array(previous["values"], float)
            if expected.shape != actual.shape or not np.all(
                np.isclose(actual, expected, 0.0, tolerances, equal_nan=True)
            ):
                return probes, previous
        probes.append(previous or to_json_compatible(probe))
    return probes, None
