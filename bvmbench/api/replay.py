"""`replay`: draw and evaluate one replicate of a stored study again."""

import math
import shlex
from dataclasses import dataclass

import numpy as np

from ..approximations.skewed_base import SkewedApproximation, create_skewed_approximation
from ..core.errors import InputError
from ..core.limits import MAX_SAMPLE_SIZE
from ..core.status import Status
from ..core.typing import Row, StrPath
from ..core.user_code import is_file_reference, load_file_reference
from ..core.values import format_value, parse_integer
from ..generators.base import Datasets
from ..generators.standard_designs import MAX_ARRAY_VALUES
from ..metrics.base import Metric
from ..models.base import StatisticalModel
from ..models.numerical import NumericalModel
from ..numerics.blas import limit_blas_threads
from ..parsing.models import resolve_model
from ..parsing.selection import load_approximation
from ..parsing.study import StudyOptions, parse_study
from ..parsing.values import parse_sweep, split_list
from ..reporting.command_line import extract_study_keywords
from ..reporting.text import format_number, format_table
from ..results import serialization
from ..results.serialization import (
    CURVE_KEY,
    list_stored_keys,
    serialize_curve_key,
    to_json_compatible,
)
from ..results.study_record import StudyRecord
from ..storage.study_state import StoredRun
from ..storage.study_store import load_study_record
from ..study.task_runner import TaskRunner
from ..study.verification import adopt_pseudo_true_values, verify_stored_run
from .option_types import (
    ApproximationOption,
    MetricOption,
    ModelOption,
    Number,
    OneOrMany,
    TruthOption,
)


@dataclass(frozen=True, repr=False)
class Replicate:
    """The result of `replay`.

    Attributes
    ----------
    n, index : int
        The sample size, and the index of the replicate.
    data : list of dict
        For each θ₀ or truth of the study: `theta0`, `truth`, and the `sum`, `max` or `data` drawn.
    rows : list of dict
        For each curve: its key, the `value`, and the `cause` if the value is undefined.
    """

    n: int
    index: int
    data: list[Row]
    rows: list[Row]

    def to_dict(self) -> Row:
        """Return the JSON document that `bvmbench replay --json` prints."""
        return to_json_compatible({"format": serialization.FORMAT_VERSION, **vars(self)})

    def __repr__(self) -> str:
        # A long theta0 would fill the screen, so the dimension stands for it.
        omitted = "theta0" if max(row["dim"] for row in self.rows) > 6 else "dim"
        names, rows = [*(name for name in CURVE_KEY if name != omitted), "cause"], []
        for row in self.rows:
            labels = ["" if row[name] is None else format_value(row[name]) for name in names]
            rows.append([*labels, format_number(row["value"], ".10g")])
        heading = f"n {self.n:,}, replicate {self.index:,}"
        for dataset in self.data:
            for name in dataset.keys() & {"sum", "max"}:
                heading += f", {name} {format_value(to_json_compatible(dataset[name]))}"
        return f"{heading}\n\n{format_table(rows, [*names, 'value'], len(names))}"


@limit_blas_threads()
def replay(
    run: StudyRecord | StrPath,
    n: Number,
    index: Number,
    *,
    model: ModelOption | None = None,
    metric: OneOrMany[MetricOption] | None = None,
    approx: OneOrMany[ApproximationOption] | None = None,
    truth: OneOrMany[TruthOption] | None = None,
) -> Replicate:
    """Draw one replicate of a simulated study again, and evaluate every curve on it.

    A file that only the stored study names is never run. The study's user definitions must be
    passed again, as objects or as "FILE.py:NAME", and are verified against the stored study.

    Parameters
    ----------
    run : StudyResult, str or path-like
        The result of `rates`, or its output directory.
    n : int
        One of the study's sample sizes.
    index : int
        The index of the replicate, from 0 to ``replicates - 1``.
    model : str or Model, optional
        The study's user-defined model.
    metric : Metric or list of them, optional
        The study's user-defined metrics.
    approx : str, Approximation or list of them, optional
        The study's user-defined approximations.
    truth : str, callable or list of them, optional
        The study's user-defined truths.

    Returns
    -------
    Replicate
        `data` has the data set of each θ₀ or truth, and `rows` the value of each curve.

    Raises
    ------
    InputError
        If the study is exact, if a user definition is missing or has changed, or if the random
        stream has changed.

    Examples
    --------
    >>> import bvmbench as bb
    >>> result = bb.rates("bernoulli", metric="mean", n=8, replicates=10)
    >>> replicate = bb.replay(result, n=8, index=3)
    >>> bool(abs(replicate.rows[0]["value"] - (replicate.data[0]["sum"] + 1) / 10) < 1e-9)
    True
    """
    record = run if isinstance(run, StudyRecord) else load_study_record(run)
    if (replicates := record.study["replicates"]) == "exact":
        raise InputError("index", None, "an exact study has no replicates")
    size = parse_integer("n", n, 1, MAX_SAMPLE_SIZE)
    index = parse_integer("index", index, 0, replicates - 1)
    if size not in record.study["n"]:
        raise InputError("n", n, f"the study's sizes are {format_value(record.study['n'])}")
    definitions = _load_definitions(record.study, model, metric, approx, truth)
    study = parse_study(_restore_options(record, definitions, size, index))
    runner = TaskRunner(adopt_pseudo_true_values(study, record.summary))
    _verify_record(runner, record, size)
    data, rows = [], []
    for process_index in (index for index, n in runner.list_streams() if n == size):
        process = runner.processes[process_index]
        simulation = runner.get_simulation(process_index, size)
        block_index, offset = divmod(index, simulation.block_size)
        block_length = min(simulation.block_size, replicates - block_index * simulation.block_size)
        _, records = simulation.run_block(block_index, block_length, list(simulation.curves), True)
        for curve, curve_records in zip(simulation.curves.values(), records, strict=True):
            value, status = curve_records[offset].tolist()
            cause = Status(status).label if status else None
            rows.append({**curve.get_key(), "value": value, "cause": cause})
        datasets = simulation.draw_block(block_index, offset + 1)
        source = {"theta0": process.theta0, "truth": process.truth and process.truth.text}
        data.append(source | _get_last_dataset(process.model, datasets, study.store_sum_squares))
    return Replicate(size, index, data, rows)


def _get_last_dataset(model: StatisticalModel, datasets: Datasets, has_sum_squares: bool) -> Row:
    if isinstance(datasets, np.ndarray):
        if has_sum_squares:
            return {"sum": datasets[-1, 0], "squares": datasets[-1, 1]}
        return {model.statistic: datasets[-1]}
    assert isinstance(model, NumericalModel)
    if math.prod(datasets.observations.shape[1:]) > MAX_ARRAY_VALUES:
        return {model.statistic: {"y": datasets.observations[-1, -1]}}
    data = model.get_public_data(datasets.observations[-1:])
    if isinstance(data, dict):
        return {model.statistic: {name: column[0] for name, column in data.items()}}
    return {model.statistic: data[0]}


def _load_definitions(
    study: Row, model: object, metric: object, approx: object, truth: object
) -> Row:
    """Return the caller's definitions, with the keys of `study["fingerprints"]`."""
    definitions: Row = {}
    if model is not None:
        loaded_model, subject = resolve_model(model), f"model {study['model']}"
        if loaded_model.is_user_defined and subject in study["fingerprints"]:
            loaded_model = loaded_model.with_name(study["model"])
        if loaded_model.name != study["model"]:
            raise InputError("model", loaded_model.name, f"the study's model is {study['model']!r}")
        definitions[subject] = loaded_model
    for item in split_list(() if metric is None else metric):
        if isinstance(item, Metric):
            definitions[f"metric {item.name}"] = item
    items = split_list(() if approx is None else approx)
    for approximation in (load_approximation(item, items) for item in items):
        if approximation and not approximation.is_built_in:
            definitions[f"approx {approximation.name}"] = approximation
            if not isinstance(approximation, SkewedApproximation):
                skewed = create_skewed_approximation(approximation)
                definitions[f"approx {skewed.name}"] = skewed
    for item in parse_sweep("truth", truth):
        simulator = load_file_reference("truth", str(item)) if is_file_reference(item) else item
        if callable(simulator):
            definitions[f"truth {getattr(simulator, '__name__', 'simulator')}"] = simulator
    return definitions


def _restore_options(record: StudyRecord, definitions: Row, n: int, index: int) -> StudyOptions:
    """Return the stored options with the caller's `definitions`. No stored name loads a file."""
    study = record.study

    def resolve_name(option: str, name: object) -> object:
        if (subject := f"{option} {name}") not in study["fingerprints"]:
            if not isinstance(name, str) or ".py" in name:
                raise InputError(option, name, "is stored as a built-in name, but is not one")
            return name
        if subject not in definitions:
            if option == "metric":
                raise InputError(option, name, "is user-defined; pass it to bb.replay as metric=")
            problem = (
                "is user-defined, and replay runs only code that you name (in Python, with model=, "
                "metric=, approx= and truth=). If you trust it, run: "
                + _format_command(record, n, index)
            )
            raise InputError(option, name, problem)
        return definitions[subject]

    keywords = extract_study_keywords(study)
    keywords["model"] = resolve_name("model", study["model"])
    for option in ("metric", "approx", "truth"):
        keywords[option] = [resolve_name(option, name) for name in study[option]] or None
    return StudyOptions(**keywords)


def _format_command(record: StudyRecord, n: int, index: int) -> str:
    """Return the `replay` command that names the files of the stored study's user definitions."""
    study, keywords = record.study, extract_study_keywords(record.study)
    arguments = [str(record.output_directory or "DIRECTORY"), "--n", str(n), "--index", str(index)]
    for option in ("model", "approx", "truth"):
        names = parse_sweep(option, study[option] or None)
        for name, value in zip(names, parse_sweep(option, keywords[option]), strict=True):
            if f"{option} {name}" in study["fingerprints"]:
                is_usable = is_file_reference(value) and str(value).isprintable()
                arguments += [f"--{option}", str(value) if is_usable else "FILE.py:NAME"]
    return shlex.join(["bvmbench", "replay", *arguments])


def _verify_record(runner: TaskRunner, record: StudyRecord, n: int) -> None:
    """Raise InputError unless `runner` reproduces the curves of `record` at sample size `n`."""
    directory = str(record.output_directory) if record.output_directory else None
    if record.study["probes"] is None and not record.state:
        problem = "a format 1 run is verified against state.npz, which is missing or damaged"
        raise InputError("directory", directory, problem)
    curve_keys = {serialize_curve_key(curve.get_key()) for curve in runner.curves}
    if curve_keys != set(map(serialize_curve_key, record.summary)):
        problem = "a definition has been edited: the curves differ from the stored ones"
        raise InputError("directory", directory, problem)
    cell_keys = ((serialize_curve_key(row), row["n"]) for row in record.summary)
    cells = dict(zip(cell_keys, record.state, strict=False))
    stored = StoredRun(
        record.study, list_stored_keys(record.study, record.summary, record.slopes), cells
    )
    verify_stored_run(runner, stored, "directory", directory, [n])
