"""Against a real Dask scheduler and workers on loopback."""

import subprocess
import sys
import threading
import types
from contextlib import ExitStack

import dask
import pytest
from distributed import Client, LocalCluster
from documented import code_blocks
from outputs import public_files

from mitostroma import analyze
from mitostroma.analysis import Progress

# A worker that kills itself in the middle of its second block.
DOOMED = """
import os, signal
from mitostroma.engine import cluster
run_block, blocks = cluster.run_block, []
def run_until_killed(job, block):
    blocks.append(block)
    if len(blocks) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return run_block(job, block)
cluster.run_block = run_until_killed
"""


class Cluster:
    def __init__(self, folder, processes):
        self._folder, self._processes = folder, processes
        self.scheduler = self._start("scheduler", "--port", 0, "--dashboard-address", "127.0.0.1:0")
        with Client(scheduler_file=folder / "scheduler.json", timeout=120) as client:
            self.address = client.scheduler.address

    def add_worker(self, *options):
        return self._start(
            "worker", "--nthreads", 1, "--no-nanny", "--dashboard-address", "127.0.0.1:0", *options
        )

    def _start(self, *arguments):
        shared = [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--scheduler-file",
            self._folder / "scheduler.json",
        ]
        command = list(map(str, [sys.executable, "-m", "dask", *arguments, *shared]))
        process = self._processes.enter_context(subprocess.Popen(command, cwd=self._folder))
        self._processes.callback(process.kill)
        return process


@pytest.fixture
def cluster(tmp_path_factory):
    with ExitStack() as processes:
        yield Cluster(tmp_path_factory.mktemp("cluster"), processes)


def test_results_equal_the_local_ones_when_a_worker_is_killed(
    run, cluster, core, tiny_options, unbroken, tmp_path
):
    (tmp_path / "doomed.py").write_text(DOOMED)
    doomed = cluster.add_worker("--preload", tmp_path / "doomed.py")
    relief = threading.Thread(target=lambda: doomed.wait() and cluster.add_worker(), daemon=True)
    relief.start()
    run("analyze", core, "-o", tmp_path / "out", "--scheduler", cluster.address, *tiny_options, timeout=600)
    assert doomed.returncode == -9
    assert public_files(tmp_path / "out") == unbroken


def test_the_manuals_slurm_example_connects_with_tls(core, tiny, unbroken, tmp_path, monkeypatch):
    class Loopback(LocalCluster):
        def __init__(self, *, security, **_):
            place = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tls"}
            super().__init__(n_workers=1, threads_per_worker=1, processes=False, security=security, **place)

        def adapt(self, **_):
            assert self.scheduler_address.startswith("tls://127.0.0.1")

    monkeypatch.setitem(sys.modules, "dask_jobqueue", types.SimpleNamespace(SLURMCluster=Loopback))
    monkeypatch.setattr(
        "mitostroma.analyze", lambda *_, **options: analyze(core, tmp_path, **options, **tiny), raising=False
    )
    (example,) = code_blocks("clusters.md", "python")
    exec(example, {})
    assert public_files(tmp_path) == unbroken


def test_a_client_is_borrowed_and_left_open(field, tiny, tmp_path):
    with Client(n_workers=1, processes=False, dashboard_address=None, set_as_default=False) as client:
        assert analyze(field, tmp_path, scheduler=client, **tiny)[0].mitoses == 3
        assert client.submit(abs, -1).result() == 1


def test_a_lost_scheduler_fails_the_input_with_a_message(cluster, core, tiny, tmp_path):
    class KillScheduler(Progress):
        def searched(self, source, done, total):
            threading.Timer(0.5, cluster.scheduler.kill).start()

    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        [result] = analyze(core, tmp_path, scheduler=cluster.address, progress=KillScheduler(), **tiny)
    assert "scheduler was lost" in result.error


def test_a_malformed_address_is_a_wrong_call(run, field, tiny_options, tmp_path):
    done = run(
        "analyze", field, "-o", tmp_path / "out", "--scheduler", "nonsense://", *tiny_options, status=2
    )
    assert "dask scheduler" in done.stderr
