"""The command."""

import io
import json
import subprocess
import sys

import pandas as pd
import pytest
from conftest import ROOT

FRUIT, WAVE = (ROOT / "tests" / "inputs" / name for name in ("nb_fruit.csv", "gp_wave.csv"))


def test_regress_predict_and_suggest(run, tmp_path):
    result = run("regress", WAVE, "--target", "Y", "--out", "o", "--prior", "lengthscale[x]=Gamma(alpha=4, beta=2)")
    summary = json.loads((tmp_path / "o" / "summary.json").read_text(), parse_constant=pytest.fail)
    assert result.exit_code == 0 and (tmp_path / "o" / "report.html").exists() and "[pass] convergence" in result.stdout
    assert [summary[key] for key in ("verdict", "method", "rows_used", "columns")] == [
        "pass",
        "sample",
        25,
        {"x": "numeric"},
    ]
    assert {"mean", "sd", "lower", "upper", "ess_bulk", "ess_tail", "r_hat"} <= set(
        summary["parameters"]["lengthscale[x]"]
    )
    assert summary["priors"]["lengthscale[x]"] == "Gamma(alpha=4, beta=2)"
    table = pd.read_csv(io.StringIO(run("predict", "o/fit.nc", "-", stdin="x\n5\n").stdout))
    assert list(table) == [
        "mean",
        "curve_sd",
        "curve_lower",
        "curve_upper",
        "obs_sd",
        "obs_lower",
        "obs_upper",
        "median",
        "note",
    ]
    assert table["mean"].item() == pytest.approx(-0.955, abs=0.02)
    assert len(pd.read_csv(io.StringIO(run("suggest", "o/fit.nc", "-n", 2).stdout))) == 2


def test_labels_come_back_as_typed_and_never_as_formulas(run):
    labels = ["=1+1", "007", "-1", "@x"]
    table = "c,y,n\n" + "".join(f"{feature},{label},30\n" for feature, label in zip("abcd", labels))
    assert (
        run("classify", "-", "--target", "y", "--weight", "n", "--out", "o", "--no-report", stdin=table).exit_code == 0
    )
    output = run("predict", "o/fit.nc", "-", stdin="c\na\nb\nc\nd\n").stdout
    found = pd.read_csv(io.StringIO(output), dtype=str)
    assert found["prediction"].tolist() == ["'=1+1", "007", "-1", "'@x"]
    assert list(found)[1:4] == ["p[-1]", "lower[-1]", "upper[-1]"] and list(found)[-3:] == [
        "aleatoric",
        "epistemic",
        "note",
    ]


def test_a_point_estimate_has_no_convergence_verdict(run, tmp_path):
    assert (
        run("classify", FRUIT, "--target", "kind", "--method", "map", "--count", "spots", "--no-report").exit_code == 0
    )
    summary = json.loads((tmp_path / "reports" / "nb_fruit" / "summary.json").read_text())
    assert (
        summary["convergence"]["verdict"] == "not applicable"
        and summary["parameters"]["rate[pear, spots]"]["r_hat"] is None
    )


def test_failed_sampling_is_status_3_with_files(run, tmp_path):
    assert run("regress", WAVE, "--target", "y", "--draws", 8, "--out", "o").exit_code == 3
    assert json.loads((tmp_path / "o" / "summary.json").read_text())["verdict"] == "fail"
    assert (tmp_path / "o" / "fit.nc").exists()


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        (["classify", "nowhere.csv", "--target", "y"], None, "no file 'nowhere.csv'"),
        (["classify", FRUIT, "--target", "knid"], None, "Did you mean 'kind'"),
        (["classify", FRUIT, "--target", "kind", "--ignore", "kind"], None, "both ignored and asked for"),
        (["classify", "-", "--target", "y"], "x,y\n1,a\n2,a\n", "one class"),
        (["classify", "-", "--target", "y"], "x,y\n", "no rows"),
        (["classify", "-", "--target", "y"], "x,y\n1,\n2,\n", "no rows with a value"),
        (["classify", WAVE, "--target", "y"], None, "howsure regress"),
        (["regress", "-", "--target", "y"], "x,y\n1,2\nten,3\n4,5\n", "'ten' on line 3"),
        (["regress", "-", "--target", "y"], "x,y\n1,2\ninf,3\n4,5\n", "infinite"),
        (["regress", FRUIT, "--target", "kind"], None, "a number is needed"),
        (["regress", WAVE, "--target", "y", "--prior", "noise"], None, "NAME=PRIOR"),
        (["regress", WAVE, "--target", "y", "--prior", "noise=print(1)"], None, "Name the arguments"),
        (["regress", WAVE, "--target", "y", "--draws", "0"], None, "draws must be"),
        (["regress", WAVE, "--target", "y", "--out", WAVE], None, "Cannot write"),
        (["predict", WAVE, WAVE], None, "not a fit"),
    ],
)
def test_bad_input_is_status_2_with_the_cause(run, tmp_path, arguments, stdin, message):
    result = run(*arguments, stdin=stdin)
    assert result.exit_code == 2 and message in result.stderr and not result.stdout
    assert not list(tmp_path.iterdir())


def test_no_command_overwrites_its_input(run, tmp_path, wave_fit):
    wave_fit.save("fit.nc")
    (tmp_path / "summary.json").write_text(rows := WAVE.read_text())
    assert run("predict", "fit.nc", "summary.json", "--out", "./summary.json").exit_code == 2
    assert run("predict", "fit.nc", "summary.json", "--out", "fit.nc").exit_code == 2
    assert run("regress", "summary.json", "--target", "y", "--out", ".").exit_code == 2
    assert (tmp_path / "summary.json").read_text() == rows


@pytest.mark.parametrize(
    ("arguments", "unwanted"), [(["--help"], "numpy"), (["predict", "fit.nc", WAVE], "pymc arviz xarray matplotlib")]
)
def test_light_commands_stay_light(tmp_path, monkeypatch, wave_fit, arguments, unwanted):
    monkeypatch.chdir(tmp_path)
    wave_fit.save("fit.nc")
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "howsure", *arguments], capture_output=True, text=True, check=True
    )
    assert not set(unwanted.split()) & {line.split()[-1] for line in result.stderr.splitlines()}
