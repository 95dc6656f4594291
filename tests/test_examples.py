"""The docs' examples and the analyses run, and say what they should."""

import re
import runpy
import shlex
import shutil

import pandas as pd
import pytest
from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * (page.stem == "pymc")) for page in PAGES]
)
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_docs(page, workspace, run, registries):
    text, names = page.read_text(encoding="utf-8"), {}
    for link in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / link).exists(), link
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(code, names)
        for line in code.replace("\\\n", "").splitlines():
            if language == "sh" and line.startswith("howsure "):
                result = run(*shlex.split(line, comments=True)[1:])
                assert result.exit_code == 0, result.stderr


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("blobs", ["accuracy is 0.8667"]),
        ("sailing", ["= 0.6107", "gives 0.6107", "give 0.8806"]),
        ("census", ["0.087", "0.222", "0.227", "0.442", "0.074", "0.206", "0.223", "0.482"]),
        ("xsinx --seeds 2", ["Over 2 noise seeds"]),
        ("penguins", ["body_mass_g and sex"]),
        ("skewed", ["Box-Cox", "worse"]),
        ("forecast", ["Forecasting up to 12 steps"]),
        ("groups", ["a new subject"]),
        ("when_bayes_matters --repeats 2 --sizes 5 10", ["at 5 rows"]),
    ],
)
@pytest.mark.slow
def test_analyses(command, expected, workspace, monkeypatch):
    name = command.split()[0]
    monkeypatch.setattr("sys.argv", command.split())
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    runpy.run_path(ROOT / "analyses" / f"{name}.py", run_name="__main__")
    page = (workspace / "reports" / name / "report.html").read_text(encoding="utf-8")
    assert [text for text in expected if text not in page] == []


@pytest.mark.slow
def test_plain_pymc_agrees_with_howsure(workspace, monkeypatch):
    monkeypatch.setattr("sys.argv", ["plain_pymc", "--draws", "500"])
    page = runpy.run_path(ROOT / "analyses" / "plain_pymc.py", run_name="__main__")["page"]
    table = pd.concat(pd.DataFrame(rows).T for rows in page.facts.values())
    assert len(table) == 6 and "pm.gp.Marginal(" in page.to_html()
    assert ((table["PyMC's mean"] - table["howsure's mean"]).abs() < 0.25 * table["sd"]).all()
    assert ((table["pm.find_MAP"] - table["howsure's MAP"]).abs() < 0.02 * table["sd"]).all()


def test_the_lessons_work_offline_and_by_keyboard(workspace, monkeypatch, browser):
    monkeypatch.setattr("sys.argv", ["lessons", "--steps", "2"])
    runpy.run_path(ROOT / "analyses" / "lessons.py", run_name="__main__")
    for name, rows in (("gaussian_process", 80), ("naive_bayes", 160)):
        browser.goto((workspace / "reports" / "lessons" / f"{name}.html").as_uri())
        pictures, scores = [browser.inner_html("svg")], [browser.inner_text("tbody")]
        assert browser.inner_text("#reading").startswith("With 4 rows, full Bayes")
        for key in ("End", "End", "ArrowLeft"):  # the rows, the prior's strength, and the method
            browser.keyboard.press("Tab")
            browser.keyboard.press(key)
            pictures.append(browser.inner_html("svg"))
            scores.append(browser.inner_text("tbody"))
        assert len(set(pictures)) == 4 and len(set(scores)) == 3
        assert browser.locator("svg circle, svg rect").count() == rows
        assert browser.inner_text("tr[aria-current=true] th") == "MAP"


@pytest.mark.parametrize(
    ("replicate", "count", "is_dear"),
    [("gp_replicate", 60, False), ("gp_replicate", 60, True), ("nb_replicate", 100, False)],
)
@pytest.mark.slow
def test_the_simulation_check_passes_the_samplers_and_catches_half_and_twice_the_width(
    replicate, count, is_dear, monkeypatch
):
    if is_dear:  # then the draws are the surrogate's own
        monkeypatch.setattr("howsure.inference.fitting._suits_a_surrogate", lambda *_: True)
        monkeypatch.setattr("howsure.inference.guided._DEAR_CELLS", 0)
    check = runpy.run_path(ROOT / "analyses" / "simulation_check.py")
    replications = check["simulate"](check[replicate], count, "sample")
    assert check["p_values"](check["ranks_of"](replications)).min() > 0.002
    for width in (0.5, 2):
        assert check["p_values"](check["ranks_of"](replications, width)).max() < 0.002


def test_the_simulation_check_catches_a_sampler_that_ignores_the_data():
    check = runpy.run_path(ROOT / "analyses" / "simulation_check.py")
    ranks = check["ranks_of"](check["simulate"](check["gp_replicate"], 40, None, check["gp_prior"]))
    assert check["p_values"](ranks)["log likelihood"] < 1e-6


@pytest.mark.slow
def test_the_simulation_check_runs_on_each_amended_model():
    check = runpy.run_path(ROOT / "analyses" / "simulation_check.py")
    replications = [check["simulate"](check["amended_replicate"], 2, name) for name in check["AMENDED"]]
    ranks = pd.concat(map(check["ranks_of"], replications)).dropna(axis=1)
    assert ranks.shape == (12, 6) and check["p_values"](ranks).min() > 0.002
