"""A stored run continues only with the definitions and the random stream that it began with."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import bvmbench as bb
from bvmbench.core.fingerprints import NO_SOURCE
from bvmbench.core.status import Status
from bvmbench.core.version import get_versions
from bvmbench.generators import sufficient_statistics
from bvmbench.study import config, simulation

from ..references import DATA

pytestmark = pytest.mark.usefixtures("stub_figures")
OPTIONS = {"n": "30,300", "replicates": 50, "threads": 1}
APPROXIMATION_TEMPLATE = """
import functools, numba, pandas, bvmbench as bb
from scipy import stats
VALUE = float(open("factor.txt").read())
{setup}
@bb.approximation
def wide(posterior):
    return bb.Gaussian(posterior.mode, {expression} * posterior.covariance)
"""


def create_approximation(setup, expression, factor):
    """Compiled from a string, so that only the probes can identify it."""
    Path("factor.txt").write_text(str(factor))
    exec(APPROXIMATION_TEMPLATE.format(setup=setup, expression=expression), namespace := {})
    return namespace["wide"]


@pytest.mark.parametrize(
    ("setup", "expression"),
    [
        ("class Config: factor = VALUE", "Config.factor"),
        ("class Config: pass\nconfig = Config()\nconfig._factor = VALUE", "config._factor"),
        ("table = pandas.Series([VALUE])", "table[0]"),
        ("frozen = stats.multivariate_normal([0], VALUE)", "frozen.cov"),
        ("get_factor = functools.cache(lambda: VALUE)", "get_factor()"),
        ("", "(VALUE if posterior.n > 100 else 1.5)"),
    ],
)
def test_changed_state_of_approximation_is_refused(tmp_path, monkeypatch, setup, expression):
    monkeypatch.chdir(tmp_path)
    for replicates in (50, 60):
        original = create_approximation(setup, expression, 1.1)
        stored = bb.rates("poisson", approx=original, n="30,300", replicates=replicates, out="out")
    changed = create_approximation(setup, expression, 1.10001)
    with pytest.raises(bb.InputError, match="approx wide has been edited"):
        bb.rates("poisson", approx=changed, n="30,300,3000", replicates=60, out="out")
    with pytest.raises(bb.InputError, match="approx wide has been edited"):
        bb.replay("out", 30, 0, approx=changed)
    assert bb.load("out") == stored


def test_change_on_rare_data_is_refused(tmp_path, monkeypatch):
    """The variance is doubled where the mode is over VALUE standard deviations above θ₀."""
    monkeypatch.chdir(tmp_path)
    setup = "def get_score(p): return (p.mode - p.theta0)[..., None] / p.covariance**0.5"
    expression = "(1 + (get_score(posterior) > VALUE))"
    options = {"n": 1000, "replicates": 2000, "out": "out"}
    original, changed = (create_approximation(setup, expression, value) for value in (3.4, 2.4))
    stored = bb.rates("exponential", approx=original, **options)
    assert bb.rates("exponential", approx=original, **options) == stored
    with pytest.raises(bb.InputError, match="approx wide has been edited"):
        bb.rates("exponential", approx=changed, **options)


def create_model(loglik="log(rate) - rate*x", shape=1.0, high=np.inf):
    simulate = eval(f"lambda rng, n, rate: rng.gamma({shape}, 1 / rate, n)")
    return bb.Model({"rate": (0, high)}, loglik, simulate, theta0=2, prior="flat")


@pytest.mark.parametrize(
    "change", [{"loglik": "2*log(rate) - 2*rate*x"}, {"shape": 1.0001}, {"high": 50}]
)
def test_changed_model_without_source_is_refused(tmp_path, change):
    options = {"approx": "laplace", "n": 40, "replicates": 2, "out": tmp_path}
    assert bb.rates(create_model(), **options).study["fingerprints"] == {"model model": NO_SOURCE}
    with pytest.raises(bb.InputError, match="model model has been edited"):
        bb.rates(create_model(**change), **options)


def test_random_approximation_is_refused_before_any_work(tmp_path):
    rng = np.random.default_rng(0)

    @bb.approximation
    def perturb_mode(posterior):
        return bb.Gaussian(posterior.mode + 1e-6 * rng.normal(), posterior.covariance)

    with pytest.raises(bb.InputError, match="deterministic"):
        bb.rates("poisson", approx=perturb_mode, out=tmp_path / "out", **OPTIONS)
    with pytest.raises(bb.InputError, match="deterministic"):
        bb.compare("poisson", n=20, sum=50, approx=perturb_mode)
    assert not (tmp_path / "out").exists()


def test_simulator_that_ignores_its_generator_is_refused():
    global_rng = np.random.default_rng(0)
    with pytest.raises(bb.InputError, match="draw only from `rng`"):
        bb.rates("gaussian", truth=lambda rng, n: global_rng.normal(size=n), **OPTIONS)


def set_numpy_version(monkeypatch, version):
    monkeypatch.setattr(config, "get_versions", lambda: get_versions() | {"numpy": version})


@pytest.mark.parametrize("first_changed_index", [0, 60_000])
def test_changed_random_stream_is_refused(tmp_path, monkeypatch, first_changed_index):
    """A generator that rejects one more proposal shifts all later draws by one index."""
    options = {"metric": "coverage", "n": 1000, "out": tmp_path}  # whose mean hides a shift
    stored = bb.rates("bernoulli", replicates=70_000, **options)

    def draw_shifted(generator, rng, count):
        draws = rng.binomial(generator.n, 0.3, count + 1)
        return np.delete(draws, min(first_changed_index, count))

    monkeypatch.setattr(sufficient_statistics.BinomialSum, "draw_datasets", draw_shifted)
    set_numpy_version(monkeypatch, "99.0.0")
    with pytest.raises(bb.InputError, match="random stream"):
        bb.rates("bernoulli", replicates=80_000, **options)
    with pytest.raises(bb.InputError, match="random stream"):
        bb.replay(tmp_path, 1000, 65_000)
    assert bb.load(tmp_path) == stored


def test_exact_study_is_independent_of_random_stream(tmp_path, monkeypatch):
    options = {"approx": f"{DATA}/definitions.py:inflated", "replicates": "exact", "out": tmp_path}
    stored = bb.rates("bernoulli", n=30, **options)
    monkeypatch.setattr(
        sufficient_statistics.BinomialSum,
        "draw_datasets",
        lambda generator, rng, count: np.full(count, 5),
    )
    set_numpy_version(monkeypatch, "99.0.0")
    assert bb.rates("bernoulli", n="30,60", **options).summary[0] == stored.summary[0]


def fail_replicates(monkeypatch, count):
    """Mark the first `count` replicates of each block as failed, as another release might."""
    evaluate_requests = simulation.evaluate_requests

    def mark_failed(estimate):
        is_failed = np.arange(len(estimate.status)) < count
        status = np.where(is_failed, Status.SEVERAL_MODES, estimate.status).astype(np.uint8)
        return estimate._replace(
            columns=np.where(is_failed, np.nan, estimate.columns), status=status
        )

    def evaluate_with_failures(*arguments):
        return {key: mark_failed(value) for key, value in evaluate_requests(*arguments).items()}

    monkeypatch.setattr(simulation, "evaluate_requests", evaluate_with_failures)


@pytest.mark.parametrize("has_numpy_changed", [False, True])
def test_extension_that_loses_stored_values_is_refused(tmp_path, monkeypatch, has_numpy_changed):
    options = {"metric": "tail", "n": 100, "out": tmp_path}
    stored = bb.rates("gaussian", replicates=8, **options)
    fail_replicates(monkeypatch, 10)
    if has_numpy_changed:  # the cells are then verified by recomputation, like those of format 1
        set_numpy_version(monkeypatch, "99.0.0")
    message = "is not reproduced" if has_numpy_changed else "8 stored values .* no longer"
    with pytest.raises(bb.InputError, match=message):
        bb.rates("gaussian", replicates=10, **options)
    assert bb.load(tmp_path) == stored


def test_extension_reports_small_loss_of_values(tmp_path, monkeypatch, capsys):
    options = {"approx": "wald", "n": 100, "out": tmp_path}
    bb.rates("gamma", replicates=200, **options)
    fail_replicates(monkeypatch, 2)
    assert bb.rates("gamma", replicates=201, **options).summary[0]["undefined"] == 2
    assert "can no longer be computed" in capsys.readouterr().err


def test_extension_keeps_initial_versions(tmp_path, monkeypatch):
    initial = bb.rates("bernoulli", out=tmp_path, **OPTIONS).study["versions"]
    set_numpy_version(monkeypatch, "99.0.0")
    extended = bb.rates("bernoulli", out=tmp_path, **OPTIONS | {"replicates": 60}).study
    assert extended["versions"] == initial
    assert extended["later_versions"] == [initial | {"numpy": "99.0.0"}]


def test_replay_runs_only_files_that_caller_names(run):
    source = (DATA / "definitions.py").read_text() + "\nopen('executed', 'w').close()\n"
    Path("my file.py").write_text(source)
    bb.rates("poisson", approx="laplace,my file.py:inflated", out="my run", **OPTIONS)
    Path("executed").unlink()
    Path("my file.py").write_text(source + "# evicts the cached module\n")
    refused = run("replay", "my run", "--n=30", "--index=3")
    assert refused.exit_code == 2
    with pytest.raises(bb.InputError, match="only code that you name"):
        bb.replay("my run", 30, 3)
    bb.report("my run")
    assert not Path("executed").exists()
    command = shlex.split(refused.stderr.partition("run: ")[2])
    assert command[-2:] == ["--approx", "my file.py:inflated"]
    assert "inflated" in run(*command[1:]).stdout
    assert Path("executed").exists()


@pytest.mark.parametrize(
    "change", [{"model": "code.py:x"}, {"approx": ["wald,code.py:x"]}, {"truth": ["code.py:x"]}]
)
def test_replay_never_loads_stored_name_as_file(run, change):
    Path("code.py").write_text("open('executed', 'w').close()")
    shutil.copytree(DATA / "format1/simulated", "received")
    document = json.loads(Path("received/study.json").read_bytes())
    document["study"] |= change
    Path("received/study.json").write_text(json.dumps(document))
    assert run("replay", "received", "--n=300").exit_code == 2
    assert not Path("executed").exists()
