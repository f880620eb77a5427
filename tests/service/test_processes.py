"""What shows only when the command runs as a process of its own."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.running import GENERULES
from tests.support import ROOT, cli, synthetic, write_cohort

DASK = Path(sys.executable).with_name("dask")


def read_until(stream, text):
    assert any(text in line for line in stream)


def test_ctrl_c_leaves_the_old_model_whole(model, tmp_path):
    out = shutil.copytree(model, tmp_path / "model")
    cohort = write_cohort(tmp_path, *synthetic("ABCD", per_class=20, n_genes=300))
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


STOPPED = """
import os, pathlib, signal, sys
from generules.rules.format.writing import write_files
os.fsync = lambda _: os.kill(os.getpid(), getattr(signal, sys.argv[1]))
write_files({pathlib.Path(name): "new" for name in ("old", "other", "third")})
"""


@pytest.mark.parametrize("stop", ["SIGTERM", "SIGHUP"])
def test_a_stopped_command_leaves_nothing_behind(tmp_path, stop):
    (tmp_path / "old").write_text("old")
    restore = lambda: signal.signal(getattr(signal, stop), signal.SIG_DFL)  # noqa: E731
    done = subprocess.run([sys.executable, "-c", STOPPED, stop], cwd=tmp_path, preexec_fn=restore)
    assert done.returncode == -getattr(signal, stop)
    assert {own.name: own.read_text() for own in tmp_path.iterdir()} == {"old": "old"}


def test_a_symbolic_link_is_written_through(model, unseen_file, tmp_path):
    (tmp_path / "link.tsv").symlink_to("share/calls.tsv")
    for _ in range(2):  # The target is absent at first.
        cli("predict", model, unseen_file, "--out", tmp_path / "link.tsv")
        assert (tmp_path / "link.tsv").is_symlink()
        assert (tmp_path / "share/calls.tsv").read_text().startswith("sample")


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


FRAIL = """
import gc, os
gc.disable()  # It would only slow the imports of so short a life.

def dask_setup(worker):
    async def dies(*_, **__):
        os._exit(1)

    def update_data(*arguments, **options):
        if not os.path.exists("died"):
            open("died", "w").close()
            worker.handlers["get_data"] = worker.execute = dies
        return worker.update_data(*arguments, **options)

    worker.handlers["update_data"] = update_data
"""


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers on loopback. The first to hold a cohort dies as it is used."""
    (tmp_path / "frail.py").write_text(FRAIL)
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [DASK, *arguments, *local, "--scheduler-file", tmp_path / "scheduler.json"]
            process = stack.enter_context(
                subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path)
            )
            stack.callback(process.kill)
            return process

        # A worker waits for the scheduler's file, so all three can start at once.
        scheduler = start("scheduler", "--port", "0")
        options = "--nthreads", "1", "--no-nanny", "--preload", "frail.py"
        workers = [start("worker", *options) for _ in range(2)]
        read_until(scheduler.stderr, "Scheduler at")
        for worker in workers:
            read_until(worker.stderr, "Registered to")
        yield json.loads((tmp_path / "scheduler.json").read_text())["address"], workers


def test_a_cluster_gives_the_local_result_even_if_the_cohorts_only_holder_is_killed(
    cluster, tmp_path
):
    address, workers = cluster
    cohort = write_cohort(tmp_path, *synthetic("AB", per_class=12, n_genes=40, shift=0.8))
    command = [GENERULES, "train", *cohort, "--out", tmp_path / "remote/m", "--scheduler", address]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            cli("train", *cohort, "--out", tmp_path / "local/m")
            _, errors = process.communicate(timeout=200)
        finally:
            process.kill()
    assert process.returncode == 0, errors
    assert sorted(str(own.poll()) for own in workers) == ["1", "None"]
    local, remote = (
        (tmp_path / own / "m/validation.json").read_text() for own in ("local", "remote")
    )
    assert remote == local
