import io
import os
import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings

from howsure import GaussianProcess, NaiveBayes, read_table
from howsure.cli import options as cli

ROOT = Path(__file__).parent.parent
os.environ["PYTENSOR_FLAGS"] = "mode=FAST_COMPILE"  # small graphs run at once; NUTS still compiles with numba
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")
Textbook = partial(GaussianProcess, textbook=True)
TextbookBayes = partial(NaiveBayes, textbook=True)


def hard(name, **options):
    return read_table(ROOT / "tests" / "inputs" / (name if "." in name else f"{name}.csv"), **options)


def bundled(name):
    return read_table(ROOT / "data" / f"{name}.csv")


@pytest.fixture
def fruit():
    return hard("nb_fruit")


@pytest.fixture
def wave():
    return hard("gp_wave")


@pytest.fixture(scope="session")
def penguin_fit():
    return TextbookBayes(random_state=0).fit(bundled("penguins"), "species")


@pytest.fixture(scope="session")
def wave_fit():
    return Textbook(random_state=0).fit(hard("gp_wave"), "y")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, stdin=None):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO((stdin or "").encode())))
        status = cli.run([str(argument) for argument in arguments])
        output = capsys.readouterr()
        return SimpleNamespace(exit_code=status, stdout=output.out, stderr=output.err)

    return call


@pytest.fixture
def browser():
    """A tab of headless Chromium, with no network. An error in a script fails the test."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        tab, errors = playwright.chromium.launch(executable_path=program).new_page(offline=True), []
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert not errors


def assert_same_density(fast, plain, tolerance=1e-6):
    """Two PyMC models have the same gradient, and log densities that differ by one constant."""
    rng, gaps = np.random.default_rng(0), []
    functions = [(m.compile_logp(mode="FAST_COMPILE"), m.compile_dlogp(mode="FAST_COMPILE")) for m in (fast, plain)]
    start = fast.initial_point()
    for _ in range(3):
        point = {name: value + 0.3 * rng.standard_normal(value.shape) for name, value in start.items()}
        (ours, our_slope), (theirs, their_slope) = ((logp(point), slope(point)) for logp, slope in functions)
        gaps.append(ours - theirs)
        np.testing.assert_allclose(our_slope, their_slope, rtol=tolerance, atol=tolerance * np.abs(their_slope).max())
    assert np.ptp(gaps) < tolerance * max(1, abs(theirs))


def assert_within_monte_carlo_error(summary, means, sds=None):
    for name, mean in means.items():
        assert abs(summary.loc[name, "mean"] - mean) < 4.5 * summary.loc[name, "mcse_mean"], name
    for name, sd in (sds or {}).items():
        assert summary.loc[name, "sd"] == pytest.approx(sd, rel=0.15), name


@pytest.fixture
def registries():
    """Takes out again whatever a test registers."""
    from howsure.gp.checks import CHECKS
    from howsure.gp.kernels import KERNELS
    from howsure.gp.observations import OBSERVATIONS
    from howsure.naive_bayes.blocks import BLOCKS

    checks = list(CHECKS)
    with mock.patch.dict(KERNELS), mock.patch.dict(OBSERVATIONS), mock.patch.dict(BLOCKS):
        yield
    CHECKS[:] = checks
