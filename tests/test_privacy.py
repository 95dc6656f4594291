"""What a fit does not use, it does not keep."""

import numpy as np
import pandas as pd
import pytest

from howsure import NaiveBayes, load


def customers(rows):
    rng = np.random.default_rng(0)
    kind = rng.choice(["stays", "leaves"], rows)
    email = [f"person{row}@example.org" for row in range(rows)]
    email[1] = email[0].upper()  # the reader's note on this quotes both spellings
    return pd.DataFrame(
        {
            "email": email,
            "notes": [f"called about the secret matter {row}" for row in range(rows)],
            "owner": "boss@example.org",
            "user_id": 7_654_321 + 3 * np.arange(rows),
            "spend": rng.normal(kind == "stays").round(3),
            "review": [f"Would {rng.choice(['never', 'gladly'])} come back again" for _ in range(rows)],
            "kind": kind,
        }
    )


@pytest.mark.parametrize("rows", [60, 30_000])
@pytest.mark.parametrize("command", ["classify --target kind --text review", "regress --target spend --method map"])
def test_no_output_holds_a_column_that_was_left_out(run, tmp_path, rows, command):
    customers(rows).to_csv("t.csv", index=False)
    name, *options = command.split()
    assert run(name, "t.csv", *options, "--out", "o", *["--no-report"] * (rows > 100)).exit_code == 0
    assert {"email", "notes", "owner", "user_id"} <= set(load("o").table_.left_out)
    for path in (tmp_path / "o").iterdir():
        content = path.read_bytes().lower()
        assert not [text for text in (b"example.org", b"secret", np.float64(7_654_324).tobytes()) if text in content]


def test_texts_are_saved_as_word_counts(tmp_path):
    fit = NaiveBayes({"review": "text"}, random_state=0).fit(customers(60), "kind")
    fit.save(tmp_path / "fit.nc")
    assert b"come back" not in (tmp_path / "fit.nc").read_bytes()
    again = load(tmp_path)
    assert set(again.training_rows()[0]["review"]) == {"again back come never would", "again back come gladly would"}
    pd.testing.assert_frame_equal(again.loo().table, fit.loo().table)


def test_further_rows_cannot_bring_back_a_column_that_was_not_saved(tmp_path):
    table = customers(62).drop(columns="review")
    NaiveBayes().fit(table[:60], "kind").save(tmp_path / "fit.nc")
    fit = load(tmp_path).partial_fit(table[60:], "kind")
    assert list(fit.table_.kinds) == ["spend"]
    np.testing.assert_allclose(fit.predict_proba(table), NaiveBayes().fit(table, "kind").predict_proba(table))
