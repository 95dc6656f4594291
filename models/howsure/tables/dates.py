"""Dates in their usual spellings, never swapping day and month by guess."""

import re

import pandas as pd

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_CLOCK = r"([ T]+\d{1,2}:\d\d.*)?"
YEAR_LAST = rf"\d{{1,2}}(/\d{{1,2}}/|-\d{{1,2}}-|\.\d{{1,2}}\.)(\d\d|\d{{4}}){_CLOCK}"
_ISO = rf"\d{{4}}-(0[1-9]|1[0-2])(-\d\d{_CLOCK})?"
_OTHER = (
    rf"\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}{_CLOCK}|\d{{1,2}}[ -]{_MONTH}[ -](\d\d|\d{{4}}){_CLOCK}"
    rf"|{_MONTH}[ -](\d{{1,2}},? )?\d{{4}}{_CLOCK}|(0?[1-9]|1[0-2])/\d{{4}}"
)
DATE = f"{_ISO}|{YEAR_LAST}|{_OTHER}"
_LOCAL_TIMES = (" %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_TIMES = ("", *_LOCAL_TIMES, *(f"{time} %z" for time in _LOCAL_TIMES))
_SPELLINGS = (
    (r" ?(?:GMT|UTC) ?([-+])(\d)(:?\d\d)?$", r" \g<1>0\2\3"),
    (r" ?(?:GMT|UTC) ?([-+]\d\d)", r" \1"),
    (r"(:\d\d(?:\.\d+)?(?: [AaPp][Mm])?) ?([-+]\d\d)$", r"\1 \2:00"),
    (rf"^(\d{{1,2}}[ -]{_MONTH}[ -])(69|[7-9]\d)\b", r"\g<1>19\2"),
    (rf"^(\d{{1,2}}[ -]{_MONTH}[ -])(\d\d)\b", r"\g<1>20\2"),
)


def _plain(text: pd.Series) -> pd.Series:
    """Spell out what dateutil reads otherwise than people do: it takes GMT+2 for -02:00, and 72 for the nearer year."""
    for pattern, spelling in _SPELLINGS:
        text = text.str.replace(pattern, spelling, regex=True)
    return text


def parse_dates(text: pd.Series, dayfirst: bool) -> pd.Series:
    """Times in UTC without a zone, and NaT for what is no date with that order of day and month."""
    result = pd.Series(pd.NaT, index=text.index, dtype="datetime64[us]")

    def fill(cells: pd.Series, form: str) -> pd.Series:
        if len(cells):
            parsed = pd.to_datetime(cells, format=form, errors="coerce", utc=True)
            result[cells.index] = parsed.dt.tz_localize(None).dt.as_unit("us")
        return cells[result[cells.index].isna()]

    unplain = text.str.contains(r"[A-Za-z]{3}|[ T].*[-+]\d\d$")
    text = text.mask(unplain, _plain(text[unplain]))
    fill(text[text.str.fullmatch(_ISO)], "ISO8601")
    fill(text[result.isna() & text.str.fullmatch(_OTHER)], "mixed")
    rest = text[text.str.fullmatch(YEAR_LAST)].str.replace(r"^(\d+)[-.](\d+)[-.]", r"\1/\2/", regex=True)
    if len(rest):
        # The likeliest form goes first, because a form that fails is slow.
        years = ("%Y", "%y") if re.match(r"\d+/\d+/\d{4}", rest.iloc[0]) else ("%y", "%Y")
        times = sorted(_TIMES, key=lambda time: time.count(":") != rest.iloc[0].count(":"))
        for year in years:
            for time in times:
                rest = fill(rest, ("%d/%m/" if dayfirst else "%m/%d/") + year + time)
    return result
