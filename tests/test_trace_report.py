"""A report on any PyMC or ArviZ result."""

import json

import arviz as az
import numpy as np
import pytest
from scipy import stats

from howsure import InputError, report


def normal_mean(y, prior_sd=10.0, sd=1.0):
    """Exact draws for the mean of Normal values, with every group."""
    rng, precision = np.random.default_rng(0), len(y) / sd**2 + prior_sd**-2
    mu, prior = rng.normal(y.sum() / sd**2 / precision, precision**-0.5, (4, 500)), rng.normal(0, prior_sd, (1, 500))
    return az.from_dict(
        {
            "posterior": {"mu": mu, "one": np.ones_like(mu)},
            "prior": {"mu": prior},
            "prior_predictive": {"y": rng.normal(prior[..., None], sd, (1, 500, len(y)))},
            "posterior_predictive": {"y": rng.normal(mu[..., None], sd, (4, 500, len(y)))},
            "log_likelihood": {"y": stats.norm.logpdf(y, mu[..., None], sd)},
            "log_prior": {"mu": stats.norm.logpdf(mu, 0, prior_sd)},
            "observed_data": {"y": y},
        }
    )


VALUES = np.random.default_rng(1).normal(3, 1, 60)


def test_a_sound_result_passes_every_check():
    result = report(normal_mean(VALUES))
    assert {finding.name: finding.verdict for finding in result.findings} == {
        **dict.fromkeys(["prior predictive", "convergence", "held-out performance", "posterior predictive"], "pass"),
        **dict.fromkeys(["prior against posterior", "parameters", "prior sensitivity", "reproduction"], "info"),
    }
    assert result.to_dict()["parameters"]["mu"]["mean"] == pytest.approx(VALUES.mean(), abs=0.01)
    assert result.to_html().count("</figure>") == 5 and "none of the 1" in result["prior sensitivity"].text


@pytest.mark.parametrize(
    ("check", "tree"),
    [
        ("prior predictive", lambda: normal_mean(VALUES, prior_sd=0.1)),
        ("posterior predictive", lambda: normal_mean(np.exp(VALUES - 3))),
        ("held-out performance", lambda: normal_mean(np.r_[VALUES[:5], 40])),
        ("convergence", lambda: az.from_dict({"posterior": {"mu": np.ones((1, 1))}})),
        ("convergence", lambda: az.from_dict({"posterior": {"mu": np.ones((4, 100))}})),
    ],
)
def test_each_check_warns(check, tree):
    finding = report(tree(), full=False)[check]
    assert finding.verdict in ("warn", "fail") and "could not run" not in finding.text


def test_the_centred_eight_schools_do_not_pass(run, tmp_path):
    az.load_arviz_data("centered_eight").to_netcdf("schools.nc")
    result = run("diagnose", "schools.nc")
    summary = json.loads((tmp_path / "reports" / "schools" / "summary.json").read_text())
    assert summary["verdict"] == ("fail" if result.exit_code == 3 else "warn")
    assert "diverged" in result.stdout and "non-centred" in result.stdout and "could not run" not in str(summary)
    assert {path.name for path in (tmp_path / "reports" / "schools").iterdir()} == {"report.html", "summary.json"}


def test_checks_without_their_groups_say_what_is_missing(wave_fit):
    result = report(wave_fit.idata_)
    assert result.verdict == "pass" and "pm.compute_log_likelihood" in result["held-out performance"].text
    assert "posterior predictive" in result.answers["What next?"]


def test_diagnose_takes_a_saved_fit_and_refuses_other_files(run, tmp_path, wave_fit):
    wave_fit.save("fit.nc")
    before = (tmp_path / "fit.nc").read_bytes()
    assert "Gaussian process on 25 rows" in run("diagnose", "fit.nc", "--out", ".").stdout
    assert (tmp_path / "fit.nc").read_bytes() == before
    wave_fit.idata_["observed_data"].to_dataset().to_netcdf("data.nc")
    for name, message in (("none.nc", "no file"), ("summary.json", "not a NetCDF"), ("data.nc", "no posterior")):
        result = run("diagnose", name)
        assert result.exit_code == 2 and message in result.stderr
    with pytest.raises(InputError, match="not a dict"):
        report({})
