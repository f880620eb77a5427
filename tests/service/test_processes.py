"""What shows only when the command runs as a process of its own."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from benchmarks.running import GENERULES
from tests.support import ROOT, cli, synthetic, write_cohort

DASK = Path(sys.executable).with_name("dask")


def read_until(stream, text):
    assert any(text in line for line in stream)


def test_ctrl_c_leaves_the_old_model_whole(model, tmp_path):
    out = shutil.copytree(model, tmp_path / "model")
    cohort = write_cohort(tmp_path, *synthetic("ABCD", per_class=60, n_genes=1500))
    restore = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with subprocess.Popen(
        [GENERULES, "train", *cohort, "--out", out],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=restore,
    ) as process:
        read_until(process.stderr, "Validating")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        assert "Traceback" not in process.stderr.read()
    assert {p.name: p.read_bytes() for p in out.iterdir()} == {
        p.name: p.read_bytes() for p in model.iterdir()
    }


def test_kernels_are_cached_where_the_package_cannot_be_written(tmp_path):
    # Root may write anywhere, so a file stands in the way of the cache's usual folder.
    shutil.copy(ROOT / "learn/kernels.py", tmp_path)
    (tmp_path / "__pycache__").touch()
    (tmp_path / "one.py").write_text("from kernels import kernel\nprint(kernel(lambda: 7)())\n")
    for home, cached in ((tmp_path / "home", True), (tmp_path / "one.py", False)):
        environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
        assert (
            subprocess.check_output([sys.executable, "one.py"], cwd=tmp_path, env=environment)
            == b"7\n"
        )
        assert any(home.glob(".cache/numba/*/*.nbi")) == cached


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two worker processes on loopback."""
    with contextlib.ExitStack() as stack:

        def start(*arguments, ready):
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [DASK, *arguments, *local, "--scheduler-file", tmp_path / "scheduler.json"]
            process = stack.enter_context(
                subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path)
            )
            stack.callback(process.kill)
            read_until(process.stderr, ready)
            return process

        start("scheduler", "--port", "0", ready="Scheduler at")
        workers = [
            start("worker", "--nthreads", "1", "--no-nanny", ready="Registered to")
            for _ in range(2)
        ]
        yield json.loads((tmp_path / "scheduler.json").read_text())["address"], workers


def test_a_cluster_gives_the_local_result_even_if_a_worker_is_killed(cluster, tmp_path):
    address, workers = cluster
    cohort = write_cohort(tmp_path, *synthetic("AB", shift=0.8))
    cli("train", *cohort, "--out", tmp_path / "local/m")
    subprocess.run(
        [GENERULES, "train", *cohort, "--out", tmp_path / "remote/m", "--scheduler", address],
        check=True,
        capture_output=True,
    )
    assert (tmp_path / "remote/m/validation.json").read_text() == (
        tmp_path / "local/m/validation.json"
    ).read_text()

    arguments = ["validate", *cohort, "--json", "--repeats", "6"]
    with subprocess.Popen(
        [GENERULES, *arguments, "--scheduler", address],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        read_until(process.stderr, "Validating")
        time.sleep(0.3)
        assert process.poll() is None
        workers[0].kill()
        assert process.communicate(timeout=200)[0] == cli(*arguments).out
