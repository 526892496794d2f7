"""Studies on a Dask cluster give the local result, and failures of the cluster are reported."""

import json
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import bvmbench as bb

distributed = pytest.importorskip("distributed")
WEIBULL = (Path(__file__).parents[2] / "examples/weibull.py").read_text()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler's address and two worker processes, which share no directory with the tests."""
    directory = tmp_path_factory.mktemp("cluster")
    common_options = ["--host=127.0.0.1", "--no-dashboard", "--scheduler-file=scheduler.json"]

    def start_dask(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *common_options]
        return subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL)

    processes = [start_dask("scheduler", "--port=0", "--dashboard-address=127.0.0.1:0")]
    processes += [start_dask("worker", "--nthreads=1", "--no-nanny") for _ in range(2)]
    try:
        with distributed.Client(scheduler_file=directory / "scheduler.json", timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_user_model_matches_local_result(cluster, run):
    Path("user.py").write_text(WEIBULL)
    command = (
        "rates user.py:weibull --approx bvm,user.py:inflated --n 50,500 --replicates 99 --json"
    )
    remote = run(*command.split(), "--scheduler", cluster[0].scheduler.address)
    assert json.loads(remote.stdout) == json.loads(run(*command.split()).stdout)


def test_rule_in_the_dimension_matches_local_result(cluster):
    options = {"dim": [2, 4, 32], "n": "40*p**2", "approx": "laplace", "replicates": 2}
    remote = bb.rates("multinomial", client=cluster[0], **options)
    assert remote.summary == bb.rates("multinomial", **options).summary


def test_killed_worker_does_not_change_result(cluster):
    (client, workers), finished = cluster, threading.Event()
    options = {"metric": "tv,upper", "n": "10:1e4", "replicates": 1_000_000}

    def kill_busy_worker():
        while not finished.is_set():
            if all(client.processing().values()):
                return workers[0].kill()
            time.sleep(0.005)

    threading.Thread(target=kill_busy_worker).start()
    try:
        remote = bb.rates("exponential", client=client, **options)
    finally:
        finished.set()
    assert len(client.nthreads()) == 1
    assert remote == bb.rates("exponential", **options)


def test_unreachable_scheduler_is_reported(run, monkeypatch):
    monkeypatch.setattr("bvmbench.study.dask_executor._CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as idle_socket:
        idle_socket.bind(("127.0.0.1", 0))
        result = run("rates", "poisson", "--scheduler", f"127.0.0.1:{idle_socket.getsockname()[1]}")
    assert result.exit_code == 2
    assert "cannot connect" in result.stderr


OUTDATED_WORKER = """
import scipy
from distributed.cli.dask_worker import main
scipy.__version__ = "1.0.0"
main()
"""


@pytest.fixture
def empty_client():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=0, processes=False, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_no_workers_times_out(empty_client, monkeypatch, capsys):
    monkeypatch.setattr("bvmbench.study.dask_executor._WORKER_TIMEOUT_SECONDS", 0.3)
    with pytest.raises(bb.InputError, match=r"no worker connected within 0\.005 minutes"):
        bb.rates("poisson", n=10, replicates=10, client=empty_client)
    assert capsys.readouterr().err.count("has no workers") == 1


def test_late_worker_with_another_version_is_refused(empty_client, monkeypatch):
    command = [sys.executable, "-c", OUTDATED_WORKER, empty_client.scheduler.address]
    command += ["--host=127.0.0.1", "--no-dashboard", "--no-nanny", "--nthreads=1"]
    monkeypatch.setattr("bvmbench.study.dask_executor._WORKER_TIMEOUT_SECONDS", 120)
    worker = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    try:
        with pytest.raises(bb.InputError, match=r"worker tcp://127\.0\.0\.1:\d+ has scipy 1\.0\.0"):
            bb.rates("poisson", n=10, replicates=10, client=empty_client)
    finally:
        worker.kill()
        worker.wait()
