"""Files as people save them."""

import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from conftest import hard
from hypothesis import given
from hypothesis import strategies as st

from howsure import GaussianProcess, InputError, NaiveBayes, read_table
from howsure.tables.reader import reading_of

CLEAN = "Größe,day,kind\n1250.5,2024-01-31,mäßig\n2.25,2024-02-01,gut\n,2024-03-02,gut\n4,2024-04-03,mäßig\n"
SEMICOLONS = CLEAN.replace(",", ";").replace("1250.5", "1.250,5").replace("2.25", "2,25")


def read(text, encoding="utf-8", **options):
    return read_table(io.BytesIO(text.encode(encoding)), **options)


def with_dates(form):
    text = CLEAN
    for day in pd.to_datetime(["2024-01-31", "2024-02-01", "2024-03-02", "2024-04-03"]):
        text = text.replace(f"{day:%Y-%m-%d}", f'"{day.strftime(form)}"')
    return text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("text", [CLEAN, SEMICOLONS, CLEAN.replace(",", "\t")])
def test_dialects(text, end, encoding):
    pd.testing.assert_frame_equal(read(text.replace("\n", end), encoding), read(CLEAN))


@pytest.mark.parametrize(
    "text",
    [
        "Survey results\n\n" + CLEAN,
        "Survey results,,\nExported:,2024-05-01,\n,,\n" + CLEAN,
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("gut\n", "gut,\n"),
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
        CLEAN.replace("\n2.25", "\n\n,,\n   \n2.25") + ",,\n\n",
        CLEAN.replace(",", " , "),
        CLEAN.replace(",gut", ', "gut"'),
        CLEAN.rstrip(),
        CLEAN.replace("02,gut", "02,GUT"),
        CLEAN.replace("02,gut", "02,gut."),
        CLEAN.replace("03,mä", "03,ma\u0308"),
        CLEAN.replace("1250.5", '"1,250.5"'),
        CLEAN.replace("1250.5", "1\u00a0250.5"),
        CLEAN.replace("1250.5", "1.2505E+03"),
        CLEAN.replace("1250.5", "1250.5 kg").replace("2.25", "2.25 kg").replace("\n4,", "\n4 kg,"),
        *(CLEAN.replace("\n,", f"\n{word},") for word in ("NA", "n/a", "NaN", "-", "null", "#N/A", "?")),
        *map(
            with_dates,
            ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%m/%d/%Y %H:%M"),
        ),
    ],
)
def test_same_result_as_the_clean_file(text):
    pd.testing.assert_frame_equal(read(text), read(CLEAN))


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        ("d,y\n01/02/2024,1\n", "'d'.*line 2.*--dayfirst", {"dayfirst": True}, pd.Timestamp("2024-02-01")),
        ('d,y\n"1,250",1\n', "'d'.*'1,250'.*--decimal", {"decimal": "."}, 1250),
        ("d;y\n1.250;1\n", "'d'.*--decimal", {"decimal": ","}, 1250),
        ("d,d\n1,2\n", "'d' twice.*--rename-repeats", {"rename_repeats": True}, 1),
        ("d,y\n1,2\n3\n4,5\n", "Line 3.*--pad-rows", {"pad_rows": True}, 1),
        ("d,y\n1,2\nlost,3\n4,5\n", "'lost' on line 3.*--missing", {"missing": ["lost"]}, 1),
        ("d,y\na,2\nb,3\nTotal,5\n", "Line 4.*--skip-footer", {"skip_footer": 1}, "a"),
        ("1,2\n3,4\n", "Line 1.*--header-line", {"header_line": 1}, 3),
    ],
)
def test_ambiguity_names_the_place_and_the_option(text, message, options, expected):
    with pytest.raises(InputError, match=message):
        read(text)
    assert read(text, **options).iloc[0, 0] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,4,5\n", "Line 3 has 3 cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', "Line 2 has a quotation mark"),
        ('a\tb\n1\t"x\n2\ty\n3\tz"\n', "Line 2 has a quotation mark"),
        ("d,y\n31/01/2024,1\n01/31/2024,2\n", "not a date"),
        ("d,y\n2024-02-30,1\n2024-02-01,2\n", "'2024-02-30' on line 2"),
        ("d;y\n1,5;1\n2.5;2\n", "Write the column one way"),
    ],
)
def test_broken_files_lose_no_rows_silently(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_another_column_settles_the_decimal_mark():
    assert read("a;b\n1.250;2,5\n").iloc[0].tolist() == [1250, 2.5]
    assert read('a,b\n1.250,"2,5"\n').iloc[0].tolist() == [1250, 2.5]
    assert read("a,b\n1.250,2.500\n").iloc[0].tolist() == [1.25, 2.5]


def test_words_that_look_like_missing_markers():
    table = hard("table_na_words")
    assert (table["region"].nunique(), table["cover"].nunique(), table["amount"].isna().sum()) == (3, 3, 2)
    assert "'NA' was kept as a label" in " ".join(reading_of(table)["notes"])
    assert read("sex,y\nmale,1\nNA,2\nfemale,3\n")["sex"].isna().sum() == 1
    assert read("sex,y\nmale,1\nNA,2\nfemale,3\n", keep=["NA"])["sex"].nunique() == 3
    assert read("region,y\nEU,1\nNA,2\n", missing=["NA"])["region"].isna().sum() == 1


def test_continental_export():
    table = hard("table_semicolon")
    assert table.shape == (4, 3) and (table["Größe"].sum(), table["Preis"].sum()) == (7.5, 4971.25)


def test_codes_stay_as_typed():
    assert read("code,g\n007,AA\n07,Aa\n7,aa\n").to_dict("list") == {
        "code": ["007", "07", "7"],
        "g": ["AA", "Aa", "aa"],
    }


def test_excel(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["A title"],
        [],
        ["code", "x", "day"],
        *(([code, 1.125, datetime.date(2024, 2, 1)]) for code in ("007", "07", "7")),
    ):
        book.active.append(row)
    book.create_sheet("Notes").append(["hello"])
    book.save(path := tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="Sheet, Notes.*--sheet"):
        read_table(path)
    expected = {"code": ["007", "07", "7"], "x": [1.125] * 3, "day": [pd.Timestamp("2024-02-01")] * 3}
    assert read_table(path, sheet="sheet").to_dict("list") == read_table(path, sheet=1).to_dict("list") == expected


def test_one_new_row_is_read_as_the_training_table_was():
    rows = "".join(f"{day}/02/2024;{day}.{day % 3}00,5;0{day % 2};{day}\n" for day in range(10, 25))
    table = read("Day;Big Price;code;y\n" + rows)
    for fit in (GaussianProcess(method="map").fit(table, "y"), NaiveBayes().fit(table, table.pop("y") > 15)):
        new = read("extra,CODE,big_price,day\n?!,01,1.250,03/02/2024\n", like=fit)
        assert new.iloc[0].tolist()[1:] == ["01", 1250, pd.Timestamp("2024-02-03")]
        assert "unseen" not in fit.predict_table(new)["note"].item()
        with pytest.raises(InputError, match="lacks columns that the fit needs: Day, Big Price"):
            fit.predict(new[["CODE"]])


@given(
    st.lists(st.tuples(st.floats(-1e12, 1e12), st.text('ab,;"\n é<', min_size=1, max_size=6)), min_size=3, max_size=8),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
)
def test_what_pandas_writes_comes_back(rows, dialect):
    table = pd.DataFrame([(0.5, "first"), *((x, f"x{text}x") for x, text in rows)], columns=["number", "label"])
    found = read(table.to_csv(index=False, sep=dialect[0], decimal=dialect[1]))
    np.testing.assert_array_equal(found["number"], table["number"])
    assert found["label"].tolist() == table["label"].tolist()


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("15-Mar-72", "1972-03-15"),
        ("15 Mar 68 10:00", "2068-03-15 10:00"),
        ("15/03/72", "1972-03-15"),
        ("2024-03-15 10:00 GMT+2", "2024-03-15 08:00"),
        ("2024-03-15 10:00:00 UTC-10", "2024-03-15 20:00"),
        ("15 Mar 2024 10:00 GMT+5:30", "2024-03-15 04:30"),
        ("15/03/2024 10:00 GMT+0200", "2024-03-15 08:00"),
        ("2024-03-15T10:00:00+02", "2024-03-15 08:00"),
        ("1650-03-15", "1650-03-15"),
        ("15/03/9999", "9999-03-15"),
    ],
)
def test_dates_are_read_as_the_docs_say(cell, expected):
    table = read(f"d,y\n{cell},1\n2000-01-01,2\n2001-02-03,4\n")
    assert table["d"][0] == pd.Timestamp(expected)
    fit = GaussianProcess(method="map").fit(table, "y")
    assert abs(fit.training_rows()[0]["d"][0] - table["d"][0]).total_seconds() < 0.01
    assert np.isfinite(NaiveBayes().fit(table[["d"]], [0, 1, 1]).predict_proba(table)).all()
