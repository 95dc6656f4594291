"""Dates, clock times and durations in their usual spellings, never swapping day and month by guess."""

import re
import warnings

import pandas as pd

from howsure.core.errors import InputError

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_CLOCK = r"([ T]+\d{1,2}:\d\d.*|[ T_]\d\d[-.h]\d\d([-.]\d\d)?)?"
_WEEKDAY = r"(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_PERIOD = r"(1[6-9]|2[01])\d\d[-/: ]?([Qq][1-4]|[Mm](0?[1-9]|1[0-2])|W[0-5]\d)|[Qq][1-4][-/ ]?(1[6-9]|2[01])\d\d"
YEAR_LAST = rf"\d{{1,2}}(/\d{{1,2}}/|-\d{{1,2}}-|\.\d{{1,2}}\.)(\d\d|\d{{4}}){_CLOCK}"
_ISO = rf"\d{{4}}-(0[1-9]|1[0-2])(-\d\d{_CLOCK})?"
_OTHER = (
    rf"\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}{_CLOCK}|\d{{1,2}}[ -]{_MONTH}[ -](\d\d|\d{{4}}){_CLOCK}"
    rf"|{_MONTH}[ -](\d{{1,2}},? )?\d{{4}}{_CLOCK}|(0?[1-9]|1[0-2])/\d{{4}}|\d{{4}}[ -]{_MONTH}|\d{{8}}T\d{{4,6}}Z?"
)
DATE = f"{_ISO}|{YEAR_LAST}|({_WEEKDAY})?({_OTHER})|{_PERIOD}"
_YEAR = r"(19|20)\d\d"
UNUSUAL_DATE = (
    rf"({_WEEKDAY})?({_YEAR}\D[01]?\d\D[0-3]?\d\D?|[0-3]?\d(st|nd|rd|th|\.)?\W?{_MONTH}\W*\d{{2,4}}"
    rf"|[0-3]\d\D[0-3]\d\D{_YEAR}|{_MONTH}\W*\d\d?\w{{0,2}}\W.*{_YEAR})([ T_:-]+(at )?\d.*)?"
)
CLOCK = r"-?\d{1,4}:[0-5]\d(:[0-5]\d)?(\.\d+)?( ?[AaPp][Mm])?"
_PART = r"\d+(\.\d+)? ?(d|days?|h|hr|hours?|min|s|sec)"
DURATION = rf"{CLOCK}|\d+ days?,? {CLOCK}|PT(\d+(\.\d+)?[HMS])+|({_PART} ?)+(\d+m ?({_PART})?)?|\d+m ?{_PART}"
# Abbreviations with one meaning. BST, CST and IST have several.
_ZONES = {"WET": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ZONES |= {"WEST": 1, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_PACKED = {6: "%Y%m", 7: "%Y%j", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_COUNTED = {"serial days": (2e4, 6e4, "D", "1899-12-30"), "Unix seconds": (3e8, 4e9, "s", "unix")}
_COUNTED |= {"Unix milliseconds": (3e11, 4e12, "ms", "unix")}
_DATE_HEADING = r"(?i)(.*(?<!\bto)(?<!_to)[ _.-])?(date|datum|fecha|datetime|timestamp)"
_CALENDAR_HEADING = rf"{_DATE_HEADING}|(.*[ _.-])?(year|yr)?[ _]?(month|mon|week|quarter|qtr|day|time|period)|y+m+d*h*"
_TELLING_VALUES = 10  # so many numbers are not all dates by chance
_LOCAL_TIMES = (" %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_TIMES = ("", *_LOCAL_TIMES, *(f"{time} %z" for time in _LOCAL_TIMES))
_SPELLINGS = (
    (f"^{_WEEKDAY}", ""),
    (r"[ T_](\d\d)[-.h](\d\d)[-.](\d\d)$", r" \1:\2:\3"),
    (r"[ T_](\d\d)[-.h](\d\d)$", r" \1:\2"),
    (r"^[Qq](\d)[-/ ]?(\d{4})$", r"\2Q\1"),
    *((rf"^(\d{{4}})[-/: ]?[Qq]{quarter + 1}$", rf"\1-{3 * quarter + 1:02}") for quarter in range(4)),
    (r"^(\d{4})[-/: ]?[Mm](\d\d?)$", r"\1-\2-1"),
    *((f" {name}$", f" {hours:+03}:00") for name, hours in _ZONES.items()),
    (r" (?:GMT|UTC)$", " +00:00"),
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

    unplain = text.str.contains(r"[A-Za-z]{3}|[QqMmh_]|[ T].*[-+.]\d\d$")
    text = text.mask(unplain, _plain(text[unplain]))
    fill(text[text.str.fullmatch(_ISO)], "ISO8601")
    left = text[result.isna()]
    fill(left[left.str.fullmatch(r"\d{4}\W?W\d\d")].str.replace(r"\W?W", "W", regex=True) + "1", "%GW%V%u")
    fill(fill(left[left.str.contains(" [A-Z][a-z]+/")], "%Y-%m-%d %H:%M:%S %Z"), "%Y-%m-%d %H:%M %Z")
    fill(left[left.str.fullmatch(_OTHER) & ~left.str.contains(r":.* [A-Z](?:[A-Z]{2}|[a-z]+/)")], "mixed")
    rest = text[text.str.fullmatch(YEAR_LAST)].str.replace(r"^(\d+)[-.](\d+)[-.]", r"\1/\2/", regex=True)
    if len(rest):
        # The likeliest form goes first, because a form that fails is slow.
        years = ("%Y", "%y") if re.match(r"\d+/\d+/\d{4}", rest.iloc[0]) else ("%y", "%Y")
        times = sorted(_TIMES, key=lambda time: time.count(":") != rest.iloc[0].count(":"))
        for year in years:
            for time in times:
                rest = fill(rest, ("%d/%m/" if dayfirst else "%m/%d/") + year + time)
    return result


def by_pattern(text: pd.Series, pattern: str) -> pd.Series:
    """`pattern` is strftime's, with %q for a quarter, or a way of counting such as "serial days"."""
    if pattern in _COUNTED:
        low, high, unit, origin = _COUNTED[pattern]
        counts = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        dates = pd.to_datetime(counts.where(counts.between(low, high)), unit=unit, origin=origin)
        return (dates.dt.round("s") if unit == "D" else dates).dt.as_unit("us")
    if "%q" in pattern:
        return parse_dates(text.str.replace(r"^(\d{4})(\d)$", r"\1Q\2", regex=True), False)
    if "%V" in pattern and "%u" not in pattern:
        text, pattern = text + " 1", pattern + " %u"
    try:
        return pd.to_datetime(text, format=pattern, errors="coerce", utc=True).dt.tz_localize(None).dt.as_unit("us")
    except (ValueError, re.error) as error:
        raise InputError(f"Cannot use --date-format {pattern!r}: {error}.") from None


def as_typed(dates: pd.Series, pattern: str) -> pd.Series:
    """Dates as text in that pattern, unless it would lose something."""
    if pattern in _COUNTED:
        unit, origin = _COUNTED[pattern][2:]
        counts = (dates - pd.Timestamp(0 if origin == "unix" else origin)) / pd.Timedelta(1, unit)
        return counts.map("{:.15g}".format, na_action="ignore")
    text = (dates.dt.to_period("Q") if "%q" in pattern else dates).dt.strftime(pattern)
    return text if by_pattern(text, pattern).equals(dates.dt.as_unit("us")) else dates


def pattern_of(cell: str, dayfirst: bool) -> str | None:
    if re.fullmatch(_PERIOD, cell):
        period = re.sub(r"(?<=[Qq])\d", "%q", re.sub(r"\d{4}", "%G" if "W" in cell else "%Y", cell))
        return re.sub(r"\d+", "%V" if "W" in cell else "%m", period)
    if re.fullmatch(r"\d{4}\W[A-Z][a-z]{2}|[A-Z][a-z]{2}\W\d{4}", cell):
        return re.sub(r"\d{4}", "%Y", re.sub("[A-Za-z]{3}", "%b", cell))
    if re.fullmatch(r"\d{4}(\D\d\d){4,5}", cell):
        codes = iter(["%Y", "%m", "%d", "%H", "%M", "%S"])
        return re.sub(r"\d+", lambda _: next(codes), cell)
    with warnings.catch_warnings(action="ignore"):
        pattern = pd.tseries.api.guess_datetime_format(cell, dayfirst=dayfirst)
    return None if pattern is None or re.search("%[zZ]", pattern) else pattern


def packed_pattern(name: str, cells: pd.Series, is_dates: bool) -> str | None:
    """How these numbers spell dates, if they do. Short of proof in the digits, the column's name must say so."""
    is_named = is_dates or bool(re.fullmatch(_CALENDAR_HEADING, name))
    if is_dates or re.fullmatch(f"{_DATE_HEADING}|day|month|week", name):
        for pattern in _COUNTED:
            if by_pattern(cells, pattern).notna().all() and not (pattern == "Unix seconds" and _is_hours(cells)):
                return pattern
    width = len(cells.iloc[0])
    if not cells.str.fullmatch(rf"(1[89]|20)\d{{{max(width - 2, 0)}}}").all():
        return None
    found = {5: "%Y%q", 6: "%G%V"}.get(width) if re.search("(?i)week|quarter|qtr", name) else _PACKED.get(width)
    is_proven = width not in (5, 7) and cells.nunique() >= _TELLING_VALUES and cells.str[4:8].nunique() > 1
    return found if found and (is_named or is_proven) and by_pattern(cells, found).notna().all() else None


def _is_hours(cells: pd.Series) -> bool:
    return bool(by_pattern(cells, _PACKED[10]).dt.year.between(1800, 2099).all())


def as_hours(text: pd.Series) -> pd.Series:
    """Clock times since midnight, and durations; NaN for the rest."""
    parts = text.str.extract(r"(?i)^(-?)(\d+):(\d\d(?:\.\d+)?)(?::(\d\d(?:\.\d+)?))? ?(?:([ap])m)?$")
    hours, minutes, seconds = (parts[j].astype(float) for j in (1, 2, 3))
    hours = hours.where(parts[4].isna(), hours % 12 + 12 * parts[4].isin(["p", "P"]))
    clock = (hours + minutes / 60 + seconds.fillna(0) / 3600) * (1 - 2 * parts[0].eq("-"))
    spelled = text[clock.isna() & text.str.fullmatch(rf"{DURATION}|\d+m")].str.replace(r"(\d ?)d\b", r"\1D", regex=True)
    return clock.fillna(pd.to_timedelta(spelled, errors="coerce") / pd.Timedelta(hours=1))


def clock_text(hours: float, with_seconds: bool = False) -> str:
    minutes, seconds = divmod(round(abs(hours) * 3600, 3), 60)
    text = f"{'-' * (hours < 0)}{minutes // 60:02.0f}:{minutes % 60:02.0f}"
    return f"{text}:{'0' * (seconds < 10)}{seconds:g}" if seconds or with_seconds else text
