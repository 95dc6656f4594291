"""No work is lost to Ctrl-C, to other threads or to a file that cannot be replaced."""

import io
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT

from howsure import load, report
from howsure.core.parallel import progress

# The command, which presses Ctrl-C on itself one second after NUTS has started.
INTERRUPTED = """
import os, signal, sys, threading, nutpie, runpy
signal.signal(signal.SIGINT, signal.default_int_handler)
sample = nutpie.sample
def interrupted(*arguments, **options):
    print("sampling", flush=True)
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    return sample(*arguments, **options)
nutpie.sample = interrupted
runpy.run_module("howsure", run_name="__main__")
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
@pytest.mark.parametrize("command", ["regress", "classify"])
@pytest.mark.slow
def test_ctrl_c_during_nuts_changes_no_file(tmp_path, wave_fit, command):
    report(wave_fit, full=False).save(out := tmp_path / "out")
    before = {path: path.read_bytes() for path in out.iterdir()}
    x = np.linspace(0, 9, 200)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.3, 200)
    pd.DataFrame({"x": x, "y": y if command == "regress" else y > 0}).to_csv(tmp_path / "t.csv", index=False)
    options = [command, tmp_path / "t.csv", "--target", "y", "--method", "nuts", "--draws", "200000", "--out", out]
    result = subprocess.run([sys.executable, "-c", INTERRUPTED, *options], capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stdout, "Traceback" in result.stderr) == (130, "sampling\n", False)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_threads_that_save_to_one_path_leave_one_whole_file(tmp_path, wave, wave_fit):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(wave_fit.save, [tmp_path / "fit.nc"] * 32))
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]
    np.testing.assert_array_equal(load(tmp_path).predict(wave), wave_fit.predict(wave))


def test_a_fit_loads_while_arviz_holds_it_open(tmp_path, wave, wave_fit):
    wave_fit.save(path := tmp_path / "fit.nc")
    with az.from_netcdf(path):
        np.testing.assert_array_equal(load(path).predict(wave), wave_fit.predict(wave))


@pytest.mark.parametrize("locked", ["summary.json", "report.html", "fit.nc"])
@pytest.mark.parametrize("earlier", [True, False])
def test_the_outputs_change_together_or_not_at_all(tmp_path, monkeypatch, wave_fit, penguin_fit, locked, earlier):
    if earlier:
        report(wave_fit, full=False).save(tmp_path)
    before, replace = {path: path.read_bytes() for path in tmp_path.iterdir()}, Path.replace

    def as_on_windows(source, target):
        if target.name == locked:
            raise PermissionError(13, "The file is open in another program", str(target))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(PermissionError):
        report(penguin_fit, full=False).save(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


THREADS = """
from concurrent.futures import ThreadPoolExecutor
import scipy.linalg, threadpoolctl
from sklearn.model_selection import cross_val_score
import joblib
from howsure import GaussianProcess, kernels, read_table
def threads():
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}
threadpoolctl.threadpool_limits(2)
with threadpoolctl.threadpool_limits(None):  # gives up this thread's hold on the limit
    pass
wave = read_table("tests/inputs/gp_wave.csv")
fit, seen, profile = GaussianProcess(method="map").fit(wave, "y"), set(), kernels.RBF.profile
kernels.RBF.profile = staticmethod(lambda *arguments: seen.update(threads()) or profile(*arguments))
ThreadPoolExecutor(1).submit(fit.predict, wave).result()
kernels.RBF.profile = staticmethod(profile)
assert (seen, threads()) == ({1}, {2}), (seen, threads())
with joblib.parallel_config(backend="threading"):
    cross_val_score(GaussianProcess(method="map"), wave[["x"]], wave["y"], n_jobs=4)
assert threads() == {2}
"""


def test_blas_is_limited_from_any_thread_and_restored():
    subprocess.run([sys.executable, "-c", THREADS], check=True, cwd=ROOT)


def test_long_work_shows_the_time_left_on_a_terminal(monkeypatch):
    clock, screen = [0.0], io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr("rich.console.monotonic", lambda: clock[0])
    monkeypatch.setenv("TERM", "xterm")
    with progress("Sampling", 4) as advance:
        clock[0] = 50
        advance(1)
    assert "Sampling" in screen.getvalue() and "0:02:30" in screen.getvalue()
