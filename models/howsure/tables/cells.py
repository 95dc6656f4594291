"""From a column of cells as typed to numbers, dates or labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from howsure.core.errors import InputError, listed
from howsure.core.names import fold
from howsure.tables import dates
from howsure.tables.missing import ALWAYS_MISSING, MISSING_NUMBER

_PLAIN = r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity))"
_NUMBER = {
    ".": rf"{_PLAIN}|[-+]?[1-9]\d{{0,2}}([, ']\d{{3}})+(\.\d*)?|[-+]?[1-9]\d?(,\d\d)+,\d{{3}}(\.\d*)?",
    ",": r"[-+]?((\d+,?\d*|,\d+)([eE][-+]?\d+)?|(?i:inf|infinity)|[1-9]\d{0,2}([. ']\d{3})+(,\d*)?)",
}
_CODE = r"^(0\d+|\d{16,})$"
_WITH_UNIT = r"[-+]?(?P<before>[$€£¥₹] ?)?[-+]?\d[\d.,' ]*?(?P<after> ?[%$€£¥₹°].{0,2}| [^\d\s]\S{0,9}|[a-zµ]{1,3})?"
_LIMIT = r"^(?:[<>]=?|[≤≥]) ?"
_BAND = "[0-9.,]+ ?(-|\u2013|to) ?[0-9.,]+"
_MANY_NUMBERS, _FEW_WORDS = 10, 3  # distinct cells of a column that holds measurements, however many rows are words
_SHORT_WORDS = {"y", "n", "no", "m", "f", "ok"}


@dataclass
class Format:
    """How one column is written. It is saved with a fit, so that later tables are read the same way."""

    kind: str | None = None  # "number", "date", "label", or "text" for cells kept exactly as typed
    decimal: str | None = None
    dayfirst: bool | None = None
    unit: str | None = None
    na_is_missing: bool | None = None
    pattern: str | None = None  # of dates, or "clock" for numbers written as times


@dataclass
class Conventions:
    """What the user said, and what other columns have shown, about the way a file writes its cells."""

    decimal: str | None = None
    dayfirst: bool | None = None
    date_format: str | None = None
    missing: Sequence[str] = ()
    keep: Sequence[str] = ()
    keep_case: bool = False
    semicolons: bool = False
    decimals_seen: set[str] = field(default_factory=set)


class Ambiguous(InputError):
    """A number that can be read two ways. Another column may yet settle it."""


class ColumnReader:
    """Types one column, chunk after chunk. What the first filled chunk shows holds for the rest."""

    def __init__(self, name: str, form: Format, conventions: Conventions, notes: list[str]) -> None:
        self.name, self.form, self.conventions, self.notes = name, form, conventions, notes
        self._spellings: dict[str, str] = {}
        self._has_read = False

    def read(self, cells: pa.Array, lines: np.ndarray, alone: bool) -> pd.Series:
        """Type cells whose outer spaces are gone. With `alone`, other columns have yet to show their decimal mark."""
        self._lines, self._alone = lines, alone
        words = [*self.conventions.missing, *(ALWAYS_MISSING if self.form.kind != "text" else ())]
        cells = self._blank(cells, words)
        if cells.null_count == len(cells):
            dtype = {"date": "datetime64[us]", "label": "str", "text": "str"}.get(self.form.kind or "", "float64")
            return pd.Series(index=range(len(cells)), dtype=dtype)
        if self.form.kind == "text":
            return pd.Series(cells, dtype="str")
        if self.form.kind is None or (self.form.kind == "date" and not self._has_read):
            self._find_pattern(cells.drop_null())
        self._has_read = True
        if self.form.kind in (None, "number") and (numbers := self._plain_numbers(cells)) is not None:
            return numbers
        encoded = cells.dictionary_encode()
        self._codes = encoded.indices.fill_null(-1).to_numpy()
        self._counts = np.bincount(self._codes + 1)[1:]
        self._typed = pd.Series(encoded.dictionary, dtype="str")
        values = self._labels() if self.form.kind == "label" else self._measurements()
        return pd.Series(values.array.take(self._codes, allow_fill=True))

    def _find_pattern(self, cells: pa.Array) -> None:
        """Dates in the user's format, or packed into digits."""
        given, is_dates = self.conventions.date_format, self.form.kind == "date"
        if not (given or re.fullmatch(r"\d{5,14}([.,]\d+)?", cells[0].as_py())):
            return
        sample = pd.Series(pc.unique(cells.take(np.arange(0, len(cells), len(cells) // 2000 + 1))), dtype="str")
        sample = sample[~sample.str.lower().isin(MISSING_NUMBER)]
        if given and dates.by_pattern(sample, given).notna().mean() >= 0.5:
            self.form.kind, self.form.pattern = "date", given
        elif (
            len(sample)
            and not (self.form.pattern and dates.by_pattern(sample, self.form.pattern).notna().all())
            and (found := dates.packed_pattern(self.name, sample, is_dates))
        ):
            self.form.kind, self.form.pattern = "date", found
            self._note(f"numbers such as {cells[0]} were read as dates, by {found} (--number keeps them numbers).")

    def _note(self, text: str) -> None:
        if (note := f"Column {self.name!r}: {text}") not in self.notes:
            self.notes.append(note)

    def _blank(self, cells: pa.Array, words: Sequence[str]) -> pa.Array:
        blank = pc.is_in(cells, pa.array(["", *(word for word in words if word not in self.conventions.keep)]))
        if not blank.true_count:
            return cells
        self._note_missing([word for word in pc.unique(cells.filter(blank)).to_pylist() if word])
        return pc.if_else(blank, None, cells)

    def _note_missing(self, words: Sequence[str]) -> None:
        if len(words):
            self._note(f"{listed(map(repr, words))} was read as missing (--keep WORD makes it a value).")

    def _where(self, chosen: pd.Series) -> str:
        """The first chosen distinct value, with its line."""
        code = int(chosen[chosen].index[0])
        return f"{self._typed[code][:60]!r} on line {self._lines[np.argmax(self._codes == code)]}"

    def _plain_numbers(self, cells: pa.Array) -> pd.Series | None:
        """The quick way, for a column in which every cell is a number with no mark but a decimal point."""
        if "," in (self.conventions.decimal, self.form.decimal):
            return None
        try:
            cells[:100].cast(pa.float64())
            numbers = cells.cast(pa.float64())
        except pa.ArrowInvalid:
            return None
        if self.form.kind is None and self._has_codes(cells):
            return None
        if not self.form.decimal and pc.any(pc.match_substring(cells, ".")).as_py():
            if not pc.any(pc.match_substring_regex(cells[:1000], r"\.(\d{0,2}|\d{4,})$|^-?(0?|\d{4,})\.")).as_py():
                return None
            self.form.decimal = "."
        self.form.kind = "number"
        self.conventions.decimals_seen |= {self.form.decimal} if self.form.decimal else set()
        return pd.Series(numbers.to_numpy(zero_copy_only=False))

    @staticmethod
    def _has_codes(cells: pa.Array) -> bool:
        """Digits that a number would not keep: a leading zero, or more than a float holds."""
        return (
            not pc.any(pc.match_substring(cells, ".")).as_py()
            and pc.any(pc.match_substring_regex(cells, _CODE)).as_py()
        )

    def _measurements(self) -> pd.Series:
        """Each distinct cell as a number or date, or as a label if that is what the column holds."""
        text = self._typed
        if not pc.all(pc.string_is_ascii(pa.array(text))).as_py():
            text = text.str.normalize("NFKC").str.replace("\u2212", "-").str.replace("\u2019", "'")
        absent = text.str.lower().isin(MISSING_NUMBER) & ~text.isin(self.conventions.keep)
        text = text[~absent]
        plain, unit = self._without_unit(text.str.replace(_LIMIT, "", regex=True))
        fits = {mark: plain.str.fullmatch(pattern) for mark, pattern in _NUMBER.items()}
        is_number = fits["."] | fits[","]
        kind = self.form.kind or self._kind(text, plain, is_number)
        if kind is None and (len(text) or not self._typed.eq("NA").all()):
            return self._labels()
        if kind == "date":
            values = self._dates(text)
        elif self.form.pattern == "clock":
            values = self._hours(text)
        else:
            self._require(is_number, "numbers")
            values = self._at_limits(text, self._numbers(plain, fits))
        self.form.kind = kind
        self._note_missing(list(self._typed[absent]))
        if unit:
            self.form.unit = unit
            self._note(f"the unit {unit!r} was dropped to read the cells as numbers (--categorical keeps it).")
        return values.reindex(self._typed.index)

    def _kind(self, text: pd.Series, plain: pd.Series, is_number: pd.Series) -> str | None:
        def mostly(chosen: pd.Series) -> bool:
            return chosen.any() and 2 * self._counts[text.index][chosen].sum() >= self._counts[text.index].sum()

        if mostly(text.str.fullmatch(dates.DATE)) or mostly(text.str.fullmatch(dates.UNUSUAL_DATE)):
            return "date"
        measured = is_number & ~text.str.contains(_LIMIT)
        is_varied = plain[measured].str.contains("[.,]").sum() >= _MANY_NUMBERS and (~is_number).sum() <= _FEW_WORDS
        are_bands = plain[~is_number].str.fullmatch(_BAND).any() and not mostly(measured)
        if measured.any() and (mostly(is_number) or is_varied) and not are_bands:
            return None if self._has_codes(pa.array(plain)) else "number"
        if mostly(text.str.fullmatch(dates.DURATION)):
            self.form.pattern = "clock"
            return "number"
        return None

    def _require(self, readable: pd.Series, what: str, advice: str = "Mend that cell") -> None:
        if not readable.all():
            raise InputError(
                f"Column {self.name!r} holds {what}, but has {self._where(~readable)}. {advice}, or pass "
                "--missing WORD if it means no value, or --categorical if the column holds labels."
            )

    def _at_limits(self, text: pd.Series, values: pd.Series) -> pd.Series:
        if not (beyond := text.str.contains(_LIMIT)).any():
            return values
        self._note("a cell below a limit, as <0.5, was read as half of it, and a cell above a limit as the limit.")
        return values.mask(beyond & text.str.contains("[<≤]") & (values > 0), values / 2)

    def _hours(self, text: pd.Series) -> pd.Series:
        hours, colons = dates.as_hours(text), text.str.count(":")
        self._require(hours.notna(), "times")
        if hours[colons == 1].min() > hours[colons == 2].max() + 12:  # 59:30 beside 1:02:10 is minutes
            self._require(colons != 1, "hours, minutes and seconds", "Write all three in each cell")
        self._note("times were read as numbers, so that 1:30 is 1.5 (--categorical keeps them as labels).")
        return hours

    def _without_unit(self, text: pd.Series) -> tuple[pd.Series, str | None]:
        """Drop one currency sign or unit that most cells share."""
        unit = self.form.unit
        if self.form.kind is None:
            found = [re.fullmatch(_WITH_UNIT, cell) for cell in text.iloc[:50]]
            units = [(match["before"] or match["after"] or "").strip() for match in found if match]
            if len(set(units) - {""}) == 1 and 2 * sum(map(bool, units)) > len(found) > 1:
                unit = max(units)
        if unit is None:
            return text, None
        return text.str.replace(rf"^([-+]?){re.escape(unit)} ?| ?{re.escape(unit)}$", r"\1", regex=True), unit

    def _numbers(self, text: pd.Series, fits: dict[str, pd.Series]) -> pd.Series:
        def value(mark: str) -> pd.Series:
            digits = text.str.replace("[, ']" if mark == "." else "[. ']", "", regex=True).str.replace(",", ".")
            return pd.Series(pa.array(digits).cast(pa.float64()).to_numpy(zero_copy_only=False), index=text.index)

        given, seen = self.conventions.decimal, self.conventions.decimals_seen
        possible = [mark for mark in given or ".," if fits[mark].all()]
        if not possible:
            mark = given or max(fits, key=lambda mark: fits[mark].sum())
            raise InputError(
                f"Column {self.name!r} has {self._where(~fits[mark])}, which is no number with the decimal mark "
                f"{mark!r}. Write the column one way, or check --decimal."
            )
        marked = text.str.contains("[.,]")
        if not marked.any():
            return value(possible[0])
        if len(possible) == 1:
            mark = possible[0]
        elif self.form.decimal or (len(seen) == 1 and not self._alone):
            mark = self.form.decimal or next(iter(seen))
        elif self._alone or self.conventions.semicolons or seen or text.str.contains(",").any():
            raise Ambiguous(
                f"Column {self.name!r} has {self._where(marked)}, where the mark could separate decimals or "
                "thousands. Name the decimal mark with --decimal . or --decimal ,"
            )
        else:
            mark = "."  # 1.250 is a decimal unless something in the file suggests a decimal comma
        self.form.decimal = self.form.decimal or mark
        seen.add(mark)
        if mark == "," or text.str.contains(",").any():
            self._note(f"numbers were read with {mark!r} as the decimal mark (--decimal).")
        return value(mark)

    def _dates(self, text: pd.Series) -> pd.Series:
        given, is_usual = self.conventions.date_format, text.str.fullmatch(dates.DATE).all()
        for pattern in filter(
            None, [given, None if is_usual and self.form.dayfirst is not None else self.form.pattern]
        ):
            found = dates.by_pattern(text, pattern)
            if found.notna().all() or (found.notna().any() and not is_usual):
                self._require(found.notna(), f"dates written as {pattern}")
                return found
        known = self.form.dayfirst if self.conventions.dayfirst is None else self.conventions.dayfirst
        ordered = text.str.fullmatch(dates.YEAR_LAST).any()
        orders = (True, False) if known is None and ordered else (bool(known),)
        readings = {order: dates.parse_dates(text, order) for order in orders}
        order = min(readings, key=lambda order: readings[order].isna().sum())
        found = readings[order]
        if found.isna().any():
            how = f" with the {'day' if order else 'month'} first (--dayfirst, --monthfirst)" if ordered else ""
            raise InputError(
                f"Column {self.name!r} has {self._where(found.isna())}, which is not a date{how}. Mend that cell, "
                'give the spelling as in --date-format "%d%b%Y %H:%M IST", or pass --missing WORD or --categorical.'
            )
        if len(orders) == 2 and readings[not order].notna().all():
            differs = readings[not order] != found
            if differs.any():
                raise InputError(
                    f"Column {self.name!r} has {self._where(differs)}, and no date in it shows whether the day or "
                    "the month comes first. Pass --dayfirst or --monthfirst."
                )
            return found
        if ordered:
            self.form.dayfirst = order
            self._note(f"dates were read with the {'day' if order else 'month'} first.")
        self.form.pattern = (
            self.form.pattern or dates.pattern_of(text.iloc[0], order and ordered) if len(text) else None
        )
        return found

    def _labels(self) -> pd.Series:
        self.form.kind = "label"
        labels = [
            unicodedata.normalize("NFC", label).replace("\xa0", " ").strip("\0") for label in self._typed.tolist()
        ]
        if self.form.na_is_missing is None and "NA" in labels:
            among_codes = any(re.fullmatch("[A-Z]{2,5}", label) for label in set(labels) - {"NA", "YES", "NO", "TRUE"})
            self.form.na_is_missing = not among_codes and "NA" not in self.conventions.keep
        if not self.conventions.keep_case and len(self._spellings) + len(labels) < 100_000:
            labels = self._one_spelling(labels)
        values = pd.Series(labels, dtype="str")
        if self.form.na_is_missing and "NA" in labels:
            self._note_missing(["NA"])
            values = values.mask(values == "NA")
        if doubtful := list(values[values.str.lower().isin(MISSING_NUMBER)].unique()):
            self._note(f"{listed(map(repr, doubtful))} was kept as a label (--missing WORD makes it missing).")
        return values

    def _one_spelling(self, labels: list[str]) -> list[str]:
        """Give labels that differ only in case or a full stop their commonest spelling. Codes like Aa stay apart."""
        groups = defaultdict(list)
        for index, label in enumerate(labels):
            key = fold(label).removesuffix(".")
            if len(key) > 2 or key in _SHORT_WORDS:
                groups[key].append(index)
        for key, members in groups.items():
            if len(key) <= 6 and any(re.search("[a-z][A-Z]", labels[index]) for index in members):
                continue
            usual = self._spellings.setdefault(key, labels[max(members, key=self._counts.__getitem__)])
            for index in members:
                if labels[index] != usual:
                    if len(self.notes) < 50:
                        self._note(f"{labels[index][:40]!r} was read as {usual[:40]!r} (--keep-case keeps them apart).")
                    labels[index] = usual
        return labels
