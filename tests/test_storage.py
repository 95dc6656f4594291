"""Saved fits."""

import json
import os
import re
import subprocess
import sys

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from saved.make import answers

from howsure import GaussianProcess, InputError, NaiveBayes, Prior, kernels, load, report
from howsure.storage import netcdf

SAVED = ROOT / "tests" / "saved"


def test_a_saved_fit_predicts_the_same_in_a_new_process(tmp_path, wave_fit, penguin_fit):
    for fit, table in ((wave_fit, "tests/inputs/gp_wave.csv"), (penguin_fit, "data/penguins.csv")):
        fit.save(tmp_path / "fit.nc")
        subprocess.run(
            [
                sys.executable,
                "-m",
                "howsure",
                "predict",
                tmp_path / "fit.nc",
                ROOT / table,
                "--out",
                tmp_path / "p.csv",
            ],
            check=True,
        )
        expected = fit.predict_table(pd.read_csv(ROOT / table)).drop(columns="note")
        pd.testing.assert_frame_equal(
            pd.read_csv(tmp_path / "p.csv").drop(columns="note"), expected, check_dtype=False, rtol=1e-10
        )


@pytest.mark.parametrize("labels", [[True, False], [3, 10], ["a/b", "<é>\n東"], [1, "one"], [2**70, 1], [0.0, 1.0]])
def test_any_labels_survive(tmp_path, fruit, labels):
    X = fruit.drop(columns="kind").rename(columns={"colour": "a/b [c]"})
    fit = NaiveBayes({"spots": "count"}, random_state=np.random.default_rng(0)).fit(
        X, pd.Series(labels * 5, dtype=object)
    )
    fit.save(tmp_path / "fit.nc")
    again = load(tmp_path / "fit.nc")
    assert [(type(label), label) for label in again.classes_.tolist()] == [
        (type(label), label) for label in fit.classes_.tolist()
    ]
    pd.testing.assert_frame_equal(again.predict_table(X), fit.predict_table(X))
    assert again.partial_fit(X, pd.Series(labels * 5, dtype=object)).table_.rows_used == 20


def test_the_estimator_is_restored_whole(tmp_path, wave):
    kernel = kernels.RBF("x") + kernels.Periodic(period=6.283185307179586)
    fit = GaussianProcess(kernel, priors={"noise": Prior("HalfCauchy", beta=0.5)}, random_state=0).fit(wave, "y")
    fit.save(path := tmp_path / "fit.nc")
    again = load(path)
    again.save(path)  # loading leaves no handle open
    assert again.get_params() == fit.get_params() | {"kernel": repr(kernel)}
    assert again.idata_.equals(fit.idata_) and again.loo().elpd == fit.loo().elpd
    assert list(again.model_.named_vars) == list(fit.model_.named_vars)
    with az.from_netcdf(path) as tree:
        np.testing.assert_array_equal(tree.posterior["noise"], fit.idata_.posterior["noise"])


def assert_answers(fit, path):
    found, expected = answers(fit, path.stem), json.loads(path.with_suffix(".json").read_text())
    ours, released = (pd.DataFrame(each.pop("predictions")) for each in (found, expected))
    pd.testing.assert_frame_equal(ours[released.columns], released, rtol=1e-6)
    for name in ("means", "elpd"):
        assert found.pop(name) == pytest.approx(expected.pop(name), rel=1e-6)
    assert found == expected


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("format_*/*.nc")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_released_fits_open_whole_and_save_again(path, tmp_path):
    assert_answers(fit := load(path), path)
    fit.save(tmp_path / "fit.nc")
    assert_answers(again := load(tmp_path / "fit.nc"), path)
    assert again.get_params() == fit.get_params() and again.table_ == fit.table_
    assert again.model_.named_vars


def test_damaged_foreign_and_newer_files(tmp_path, wave_fit):
    wave_fit.save(path := tmp_path / "fit.nc")
    whole = path.read_bytes()
    at = whole.index(wave_fit.draws_.values["noise"].tobytes()[:64])
    for damaged in (b"", b"x,y\n1,2\n", whole[: len(whole) // 2], whole[:at] + b"\1\2\3" + whole[at + 3 :]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            load(path)
    wave_fit.idata_.to_netcdf(path)
    with pytest.raises(InputError, match="not a fit saved by howsure"):
        load(path)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["howsure_format"] = 3
    with pytest.raises(InputError, match="newer howsure"):
        load(path)


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_earlier_outputs_whole(tmp_path, monkeypatch, wave_fit, penguin_fit, error):
    report(wave_fit, full=False).save(tmp_path)
    before, calls = {path: path.read_bytes() for path in tmp_path.iterdir()}, []

    def fail_on_the_last_file(descriptor):
        calls.append(descriptor)
        if len(calls) == 3:
            raise error

    monkeypatch.setattr(os, "fsync", fail_on_the_last_file)
    with pytest.raises(type(error)):
        report(penguin_fit, full=False).save(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_no_class_name_is_part_of_the_format(tmp_path, wave_fit, penguin_fit):
    classes = set(
        re.findall(r"^class (\w+)", "".join(p.read_text() for p in (ROOT / "models").rglob("*.py")), re.MULTILINE)
    )
    for fit in (wave_fit, penguin_fit):
        fit.save(tmp_path / "fit.nc")
        with h5py.File(tmp_path / "fit.nc") as file:
            words = set(re.findall(r'"(\w+)"', file["howsure/specification"][:].tobytes().decode()))
        assert words & classes <= {"Normal", "Dirichlet"}  # PyMC's distributions


def claims_a_trillion_numbers(file):
    file["howsure"].create_dataset("extra", shape=(10**12,), dtype="f8", chunks=(1000,))


def links_to_another_file(file):
    file["howsure/extra"] = h5py.ExternalLink("other.nc", "/posterior/noise")


@pytest.mark.parametrize("spoil", [claims_a_trillion_numbers, links_to_another_file])
@pytest.mark.parametrize("released", [True, False])
def test_a_file_cannot_ask_for_more_than_it_holds(tmp_path, wave_fit, spoil, released):
    wave_fit.save(path := tmp_path / "fit.nc")
    if released:
        path.write_bytes((SAVED / "format_1" / "gp_sample.nc").read_bytes())
    with h5py.File(path, "r+") as file:
        spoil(file)
    with pytest.raises(InputError, match="damaged.*(claims more|links to)"):
        load(path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda plain: plain["settings"].update(draws=10**10), "Too many draws"),
        (lambda plain: plain["inputs"][0].update(levels=["a"] * 10**5), "do not match its rows"),
        (lambda plain: plain["draws"]["labels"].update(input=["a"] * 10**5), "do not match their labels"),
        (
            lambda plain: plain["parameters"][0]["priors"][0].update(distribution="sample"),
            "no continuous PyMC distribution",
        ),
    ],
)
def test_a_specification_cannot_ask_for_anything_it_likes(tmp_path, wave_fit, spoil, message):
    wave_fit.save(path := tmp_path / "fit.nc")
    spoil((record := netcdf.from_file(path)).specification)
    path.write_bytes(netcdf.to_bytes(record, wave_fit.draws_.tree()))
    with pytest.raises(InputError, match=message):
        load(path).prior_table()
