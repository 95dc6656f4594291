"""az.compare, az.loo and az.psense give right answers on a fit's results, or say why they cannot."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from conftest import TextbookBayes, bundled

from howsure import GaussianProcess, InputError, NaiveBayes

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")


def test_the_scored_rows_do_not_depend_on_the_seed():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, (21_000, 1))
    y = np.sin(x[:, 0]) + rng.normal(0, 0.3, len(x))
    for model, rows, target in ((GaussianProcess, 2500, y), (TextbookBayes, None, y > 0)):
        one, other = (model(random_state=seed).fit(x[:rows], target[:rows]).loo() for seed in (1, 2))
        assert len(one.table) < one.total_rows and one.table.index.equals(other.table.index)
        assert az.compare({"one": one, "other": other}, round_to="none")["dse"].max() < 0.2


@pytest.mark.parametrize("factor", [1, 1000])
def test_a_table_of_counts_compares_as_its_rows_do(factor):
    table = pd.MultiIndex.from_product([["u", "v"], ["p", "q"], ["no", "yes"]], names=list("aby")).to_frame(index=False)
    counts = np.array([90, 10, 60, 45, 30, 70, 5, 120]) * factor
    loos = {name: NaiveBayes(method="map").fit(table[list(name)], table["y"], counts).loo() for name in ("ab", "a")}
    found = az.compare(loos, round_to="none")
    gaps = np.repeat(loos["ab"].table["log_density"] - loos["a"].table["log_density"], counts)
    assert found["dse"].max() == pytest.approx(np.sqrt(len(gaps) * np.var(gaps)), rel=1e-3)
    assert found["elpd_diff"].abs().max() == pytest.approx(gaps.sum())
    if factor == 1:
        rows = table.iloc[np.repeat(table.index, counts)]
        expected = az.compare(
            {name: NaiveBayes(method="map").fit(rows[list(name)], rows["y"]).loo() for name in loos}, round_to="none"
        )
        pd.testing.assert_frame_equal(found, expected, atol=0.01)


def test_az_loo_agrees_on_a_calibrated_fit():
    fit = TextbookBayes(calibrate=True, random_state=0).fit(bundled("penguins"), "sex")
    assert az.loo(fit.to_arviz()).elpd == pytest.approx(fit.loo().elpd, abs=0.2)


def test_flat_priors_have_a_sensitivity_summary_and_a_warning():
    fit = NaiveBayes(random_state=0).fit(bundled("play_tennis"), "PlayTennis")
    with pytest.warns(UserWarning, match="Every prior is flat"):
        tree = fit.sensitivity_tree()
    table = az.psense_summary(tree)
    assert table["prior"].max() < 0.001 and table["likelihood"].min() > 0.02


def test_point_estimates_say_why_arviz_cannot_reweight_them(wave, fruit):
    for fit in (GaussianProcess(method="map").fit(wave, "y"), NaiveBayes(method="mle").fit(fruit, "kind")):
        with pytest.warns(UserWarning, match="az.loo needs draws"):
            tree = fit.to_arviz()
        with pytest.raises(TypeError, match="log.likelihood"):
            az.loo(tree)
        with pytest.raises(InputError, match="needs draws"):
            fit.sensitivity_tree()
