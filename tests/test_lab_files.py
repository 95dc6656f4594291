"""Files from instruments, observatories, R and courses."""

import csv
import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from conftest import ROOT, Textbook, hard
from hypothesis import given, settings
from hypothesis import strategies as st

from howsure import GaussianProcess, InputError, NaiveBayes, read_table
from howsure.tables.reader import as_typed, reading_of

INPUTS = ROOT / "tests" / "inputs"


def read(text, **options):
    return read_table(io.StringIO(text), **options)


def column(name, cells, **options):
    return read(f"{name};y\n" + "".join(f"{cell};{j}.5\n" for j, cell in enumerate(cells)), **options)


def notes(table):
    return " ".join(reading_of(table)["notes"])


def aligned(table):
    return table.to_string(index=False, na_rep="NA", float_format=lambda x: repr(float(x))) + "\n"


WRITERS = {
    "comments": lambda t: ('# one, "two\n#\n# three,four,five\n' * 80 + t.to_csv(index=False) + "# end\n", {}),
    "header as a comment": lambda t: ("# about\n# " + t.to_csv(index=False), {}),
    "savetxt": lambda t: ("# " + t.to_csv(index=False), {}),
    "aligned": lambda t: (aligned(t), {}),
    "aligned under comments": lambda t: ("# a b c\n#\n#" + aligned(t).replace("\n", "\n# ---\n", 1), {}),
    "aligned with decimal commas": lambda t: (aligned(t).replace(".", ","), {"decimal": ","}),
    "write.table": lambda t: (
        t.rename(index=str).to_csv(sep=" ", index_label=False, quoting=2),
        {"ignore": "unnamed 1"},
    ),
    "row names": lambda t: (t.to_csv(sep="\t", index_label=False), {"ignore": "unnamed 1"}),
    "no header": lambda t: (t.to_csv(index=False, header=False), {"no_header": True}),
    "units": lambda t: (t.to_csv(index=False).replace("\n", "\nmg/l,,(m)\n", 1), {}),
    "section sign": lambda t: (t.to_csv(index=False).replace(",", "§"), {"delimiter": "§"}),
    "arff": lambda t: (
        "% made up\n@RELATION t\n@attribute x real\n@attribute g {ash,elm}\n@attribute n integer\n@data\n"
        + t.to_csv(index=False, header=False),
        {},
    ),
}


@pytest.mark.parametrize("way", WRITERS)
@given(st.integers(0, 10**6), st.integers(4, 300))
@settings(max_examples=6)
def test_each_layout_comes_back(way, seed, rows):
    rng = np.random.default_rng(seed)
    x, g, n = rng.normal(0, 3, rows).round(2), rng.choice(["ash", "elm"], rows), rng.integers(50, size=rows)
    text, options = WRITERS[way](table := pd.DataFrame({"x": x, "g": g, "n": n}))
    found = read(text, **options)
    assert list(found) == (["1", "2", "3"] if way == "no header" else list(table))
    assert found.to_numpy().tolist() == table.to_numpy().tolist()


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("#,name\n1,a\n2,b\n", ["#", "name"], 2),
        ("# of rooms,price\n1,5\n2,6\n", ["# of rooms", "price"], 2),
        ("rank,x\n#1,5\n#2,6\n", ["rank", "x"], 2),
        ("country,2019,2020\nChad,1,2\nPeru,3,4\n", ["country", "2019", "2020"], 2),
        ("0,1,kind\n5,7,a\n2,3,b\n", ["0", "1", "kind"], 2),
        ("land,2020-01-22,2020-01-23\nChad,1,2\n", ["land", "2020-01-22", "2020-01-23"], 1),
        ("full name\nAnn Lee\nBo Li\n", ["full name"], 2),
        ("body mass\n12 kg\n13 kg\n14 kg\n", ["body mass"], 3),
        ("start time\n2024-01-01 10:00\n2024-01-01 11:00\n", ["start time"], 2),
        ("size,x\nm,1\ns,2\nm,3\n", ["size", "x"], 3),
    ],
)
def test_what_only_looks_like_another_layout(text, names, rows):
    assert (list(table := read(text)), len(table)) == (names, rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2,5\n2,3,7\n", "Line 2 has 3 cells"),
        ("a b c\n1 2 3\n1 2 3\n4 5 6\n7   9\n", "Line 5.*write NA"),
        ("x,y\nlost,1\n2,3\n4,5\n", "'lost' on line 2"),
        ("e,x,s\np,x,y\ne,b,s\ne,x,y\n", "--no-header"),
        ("Ann,31,1.7\nBo,45,1.8\nCy,28,1.6\n", "--no-header"),
        ("t,y\n59:30,1\n1:02:10,2\n", "Write all three"),
        ("@relation t\n@attribute s string\n@data\nx\n", "ARFF.*CSV"),
    ],
)
def test_what_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_the_examples_of_each_layout():
    assert notes(hard("gp_wave")) == ""
    assert hard("aligned_with_comments.txt").shape == hard("comments_with_commas").shape == (60, 4)
    assert "depth in m, temperature in degree_C" in notes(units := hard("row_of_units"))
    assert Textbook(method="map").fit(units, "temperature").predict({"depth": 50}) == pytest.approx(13, abs=0.3)
    with pytest.raises(InputError, match="Line 1 looks like data.*--no-header"):
        hard("no_header.data")
    for table in (hard("r_row_names.tsv"), hard("trees.arff"), hard("no_header.data", no_header=True)):
        fit = NaiveBayes().fit(table, table.columns[-1])
        new = read("14,smooth\n" if "1" in table else "height,bark\n14,smooth\n", like=fit)
        assert len(table) == 24 and fit.predict_proba(new)[0, 1] > 0.99


MONTHS, HOURS = (
    pd.date_range("2019-10-01", periods=14, freq="MS"),
    pd.date_range("2023-03-12 20:30", periods=14, freq="7h"),
)
QUARTERS, WEEKS = pd.period_range("2019Q3", periods=14, freq="Q"), pd.date_range("2020-11-30", periods=14, freq="7D")


@pytest.mark.parametrize(
    ("name", "times", "pattern"),
    [
        *(("when", QUARTERS, pattern) for pattern in ("%YQ%q", "%Y-Q%q", "Q%q %Y", "%Y q%q")),
        *(("when", MONTHS, pattern) for pattern in ("%Y%m", "%YM%m", "%Y-%m", "%Y %b", "%b %Y", "%Y%m%d")),
        *(("when", HOURS, f"%Y-%m-%d{time}") for time in (" %H-%M-%S", "_%H.%M", " %Hh%M", " %H:%M")),
        *(("when", HOURS, pattern) for pattern in ("%Y%m%d%H%M", "%Y%m%dT%H%M%S", "%a, %d %b %Y %H:%M:%S GMT")),
        ("when", HOURS, "%d/%m/%Y %H:%M"),
        ("when", WEEKS, "%G-W%V"),
        ("week", WEEKS, "%G%V"),
        ("quarter", QUARTERS, "%Y%q"),
        ("date", WEEKS, "%Y%j"),
    ],
)
def test_times_come_back(name, times, pattern):
    table = column(name, cells := times.strftime(pattern))
    assert table[name].tolist() == list(times.to_timestamp() if times is QUARTERS else times)
    if "GMT" not in pattern:
        assert as_typed(table, reading_of(table))[name].tolist() == list(cells)


@pytest.mark.parametrize(
    ("name", "cell", "expected"),
    [
        ("when", "2023-03-06 08:00 EST", "2023-03-06 13:00"),
        ("when", "2023-07-06 08:00:00 Europe/Berlin", "2023-07-06 06:00"),
        ("Sample date", "45000.5", "2023-03-15 12:00"),
        ("timestamp", "1700000000", "2023-11-14 22:13:20"),
    ],
)
def test_zones_and_counted_dates(name, cell, expected):
    assert column(name, [cell])[name].item() == pd.Timestamp(expected)


def test_numbers_that_only_look_like_dates():
    for name, cells in {"price": [200010, 199901], "sales to date": [45000, 45100], "day": [1, 2]}.items():
        assert column(name, cells)[name].tolist() == cells
    assert column("month", [201101], kinds={"month": "number"})["month"].item() == 201101


@pytest.mark.parametrize("pattern", ["%d%b%Y", "%Y-%m-%d %H:%M IST", "%Y年%m月%d日"])
def test_another_spelling_is_refused_with_an_option_that_works(pattern):
    with pytest.raises(InputError, match="line 2.*--date-format"):
        column("when", MONTHS.strftime(pattern))
    assert column("when", MONTHS.strftime(pattern), date_format=pattern)["when"].tolist() == list(MONTHS)


def test_clock_times_and_durations_count_hours():
    for cells in (["1:30", "13:15"], ["1:30 AM", "1:15 pm"], ["0 days 01:30:00", "13:15:00"], ["1h 30m", "PT13H15M"]):
        assert column("t", cells)["t"].tolist() == [1.5, 13.25]
    for table in (hard("clock_times"), pd.read_csv(INPUTS / "clock_times.csv")):
        fit = Textbook(method="map").fit(table, "temp")
        assert fit.predict({"time": ["08:15", "13:15"]}) == pytest.approx([15.4, 21.0], abs=0.5)


def test_forecasts_are_written_as_typed(run):
    for name, target, first in (("packed_months", "level", "201601,"), ("clock_times", "temp", None)):
        run("regress", INPUTS / f"{name}.csv", "--target", target, "--method=map", "--no-report", "--out", name)
        assert first is None or run("predict", name, "--ahead", 1).stdout.splitlines()[1].startswith(first)
    assert ":" in run("suggest", "clock_times", "-n", 1).stdout.splitlines()[1].split(",")[0]
    fit = GaussianProcess(method="map").fit(hard("quarters_by_region"), "sales")
    assert fit.predict(read("quarter,region\n2021Q2,north\n", like=fit)) == pytest.approx(137.5, abs=1)


@pytest.mark.parametrize("code", ["-999", "9999", "-99.99", "-9999.0", "99999.9", "1e20"])
def test_a_sentinel_is_refused_until_it_is_named(code):
    cells = [5.1, code, 6.2, 7.0, 5.5, 6.8, code]
    with pytest.raises(InputError, match="'x' has.*--missing") as refusal:
        column("x", cells)
    named = str(refusal.value).split("--missing ")[1].split()[0]
    assert column("x", cells, missing=[named])["x"].isna().sum() == 2
    assert column("x", cells, keep=[named])["x"][1] == float(code)


def test_nines_among_their_like_are_values():
    assert column("x", [10, 250, 600, 999, 420, 35, 800])["x"].max() == 999
    with pytest.raises(InputError, match="-999"):
        column("income", [*range(0, 90_000, 3000), -999])
    fit = Textbook(method="map").fit(hard("sentinel_target", missing=[-99.99]), "mean")
    assert fit.predict({"t": [2012.25, 2013.25]}) == pytest.approx([526.0, 528.4], abs=0.5)


@pytest.mark.parametrize(("name", "clean"), [("detection_limit", 0.9), ("mostly_below_limit", 28 / 36)])
def test_values_below_a_detection_limit(name, clean):
    """In the second file, 28 of the 36 rows below the limit are clean."""
    fit = NaiveBayes(random_state=0).fit(table := hard(name), "well")
    chances = fit.predict_proba(read("lead\n<0.5\n2.22\n", like=fit))
    assert table["lead"].min() == 0.25 and "half" in notes(table)
    assert chances[0, 0] > clean and chances[1, 1] > 0.95


def test_bands_stay_labels_and_measurements_never_become_them():
    assert column("age", ["<18", ">65", "18-65", "<18"])["age"].nunique() == 3
    with pytest.raises(InputError, match="holds numbers, but has 'ND'"):
        column("lead", ["ND"] * 40 + [f"1.{j}1" for j in range(12)])


def test_workbooks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["site", "x", "took", "at", "twice"])
    for j in range(3):
        book.active.append(["A", 1.125, datetime.timedelta(hours=25.5), datetime.time(8, 15), f"=2*B{j + 2}"])
    book.active.merge_cells("A2:A4")
    book.create_sheet("Lookup").append(["hello"])
    book["Lookup"].sheet_state = "hidden"
    book.save(path := tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="'twice' has a formula on line 2.*--ignore"):
        read_table(path)
    table = read_table(path, ignore=["twice"], decimal=",")
    assert table.to_numpy().tolist() == [["A", 1.125, 25.5, 8.25]] * 3 and "Merged" in notes(table)


def test_parquet(tmp_path):
    table = pd.DataFrame(
        {"x": [1, 2, 3, -999, 4, 5], "g": [*"abab", "none", "a"], "tags": [[1]] * 6}, index=list(MONTHS[:6])
    )
    table.to_parquet(path := tmp_path / "t.parquet")
    with pytest.raises(InputError, match="'tags' holds lists.*--ignore"):
        read_table(path)
    with pytest.raises(InputError, match="--missing -999"):
        read_table(path, ignore=["tags"])
    found = read_table(path, ignore=["tags"], missing=["-999", "none"])
    assert found.isna().sum().to_dict() == {"x": 1, "g": 1, "index": 0} and found["index"].tolist() == list(MONTHS[:6])


def test_a_whole_document_in_a_cell():
    before = csv.field_size_limit()
    assert read(f'body,y\n"{"a, b " * 50_000}", "1"\nshort,2\n')["y"].tolist() == [1, 2]
    assert csv.field_size_limit() == before


@given(st.text('ab1290.,;:-#"<Q\t \n', max_size=40))
@settings(max_examples=300)
def test_any_text_gives_a_table_or_an_input_error(text):
    try:
        assert len(read(text))
    except InputError as error:
        assert str(error).endswith((".", ","))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_needs_no_mark(encoding):
    assert read_table(io.BytesIO("site,depth\nA,1.5\nB,2\n".encode(encoding)))["depth"].tolist() == [1.5, 2]
