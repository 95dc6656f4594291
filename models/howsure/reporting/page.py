"""A report: findings in sections, as one offline HTML page and as JSON."""

import base64
import html
import json
import math
import os
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from markupsafe import Markup

from howsure.core.finding import FOLDED, VERDICTS, Finding, Picture
from howsure.core.wording import as_text
from howsure.fit import Fit
from howsure.storage.files import write_files
from howsure.storage.fits import fit_bytes

SHOWN_ROWS, FOLDED_ROWS = 24, 200
_OUR_COLUMNS = (
    "log_score",
    "log_loss",
    "calibration_error",
    "infinite_losses",
    "interval_width",
    "variance_reduction",
    "naive_rmse",
    "log_density",
    "p_positive",
)


@cache
def _templates() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("howsure.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"image": _image, "grid": _grid, "prose": _prose}
    environment.filters["worst"] = lambda findings: max((finding.verdict for finding in findings), key=VERDICTS.index)
    environment.filters["heading"] = lambda text: text[:1].upper() + text[1:]
    return environment


def _prose(text: str) -> Markup:
    """Escaped text in which no command-line option breaks across lines."""
    return Markup(re.sub(r"(?<![\w-])--[a-z][a-z-]+", r"<code>\g<0></code>", html.escape(text, quote=False)))


def _image(figure: Any, for_phone: bool = False) -> str:
    """Empty if the figure has no narrow form."""
    from howsure.figures.narrow import narrowed
    from howsure.figures.svg import as_svg

    if for_phone and (figure := narrowed(figure)) is None:
        return ""
    return "data:image/svg+xml;base64," + base64.b64encode(as_svg(figure)).decode()


def _heading(name: object) -> str:
    return str(name).replace("_", " ") if name in _OUR_COLUMNS else str(name)


def _grid(table: pd.DataFrame) -> dict[str, Any]:
    shown = table.head(SHOWN_ROWS + FOLDED_ROWS)
    text = as_text(shown).rename_axis(columns=None)
    numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in shown.dtypes]
    if not isinstance(table.index, pd.RangeIndex) or table.index.name:
        text = text.reset_index(allow_duplicates=True).rename(columns={"index": ""})
        numeric = [False] * shown.index.nlevels + numeric
    rows = [list(zip(row, numeric)) for row in text.astype(object).values]
    cut = SHOWN_ROWS if len(rows) > SHOWN_ROWS + 6 else len(rows)
    return {
        "head": list(zip(map(_heading, text.columns), numeric)),
        "rows": rows[:cut],
        "folded": rows[cut:],
        "absent": len(table) - len(rows),
    }


def fragment(title: str, findings: list[Finding]) -> str:
    """Findings as HTML for a notebook."""
    return _templates().get_template("parts.html").module.fragment(title, findings)


def _plain(value: Any) -> Any:
    """For strict JSON, which has no NaN or infinity."""
    if isinstance(value, dict):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(repr=False)
class Report:
    """Findings in sections. Made by `report`, or by hand with `add` for a narrated analysis.

    ``page[name]`` is a finding, and `verdict` the worst of them.

    Parameters
    ----------
    title : str
        The heading.
    lead : str
        A sentence under it.
    answers : dict
        Questions and their answers, for the first screen.
    findings : list of Finding
        The page's content.
    facts : dict
        Further entries of summary.json.
    fit : NaiveBayes or GaussianProcess, optional
        The fit to save with the page.
    picture : Picture, optional
        The one for the first screen.

    Examples
    --------
    >>> from howsure import Report
    >>> page = Report("Sailing").add("Wind", "It was calm.")
    >>> page["Wind"].text
    'It was calm.'
    """

    title: str
    lead: str = ""
    answers: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    fit: Fit | None = None
    picture: Picture | None = None

    def add(
        self,
        heading: str,
        text: str,
        table: pd.DataFrame | None = None,
        figure: Any = None,
        alt: str = "",
        caption: str = "",
        code: str = "",
    ) -> Self:
        """Append a section.

        Parameters
        ----------
        heading : str
            Its name.
        text : str
            Plain text, with a blank line between paragraphs.
        table : DataFrame, optional
            A table to show.
        figure : matplotlib Figure, optional
            A figure to show.
        alt : str
            What the figure shows, for a reader who cannot see it.
        caption : str
            How to read it.
        code : str
            Code or formulas, shown as typed.

        Returns
        -------
        Report
            This report.

        Examples
        --------
        >>> from howsure import Report
        >>> page = Report("Sailing").add("Wind", "It was calm.")
        >>> len(page.add("Rain", "There was none.").findings)
        2
        """
        figures = [] if figure is None else [Picture(lambda: figure, alt or heading, caption)]
        self.findings.append(
            Finding(heading, "info", text, table=table, figures=figures, section=heading, formulas=code.splitlines())
        )
        return self

    def __getitem__(self, name: str) -> Finding:
        return {finding.name: finding for finding in self.findings}[name]

    @property
    def verdict(self) -> str:
        """The worst of the findings: pass, warn or fail."""
        return max(["pass", *(finding.verdict for finding in self.findings)], key=VERDICTS.index)

    def to_html(self) -> str:
        """The page, as one file that works offline.

        Returns
        -------
        str

        Examples
        --------
        >>> from howsure import Report
        >>> page = Report("Sailing").add("Wind", "It was calm.")
        >>> "It was calm." in page.to_html()
        True
        """
        sections: dict[str, list[Finding]] = {}
        for finding in self.findings:
            sections.setdefault(finding.section or finding.name, []).append(finding)
        return (
            _templates()
            .get_template("page.html")
            .render(report=self, sections=sections, folded=FOLDED if self.answers else ())
        )

    def to_dict(self) -> dict[str, Any]:
        """The content of summary.json.

        Returns
        -------
        dict

        Examples
        --------
        >>> from howsure import Report
        >>> page = Report("Sailing").add("Wind", "It was calm.")
        >>> page.to_dict()["verdict"]
        'pass'
        """
        findings = [{"name": f.name, "verdict": f.verdict, "text": f.text, "advice": f.advice} for f in self.findings]
        return _plain(
            {"title": self.title, "verdict": self.verdict, "answers": self.answers, "findings": findings} | self.facts
        )

    def save(self, folder: str | os.PathLike[str], page: bool = True) -> Path:
        """Write summary.json, report.html and, if the report is of a fit, fit.nc. They change together or not at all.

        Parameters
        ----------
        folder : str or path
            Where to write. It is made if need be.
        page : bool, default True
            False leaves out report.html.

        Returns
        -------
        Path
            The folder.

        Examples
        --------
        >>> from howsure import Report
        >>> page = Report("Sailing").add("Wind", "It was calm.")
        >>> sorted(path.name for path in page.save("sailing").iterdir())
        ['report.html', 'summary.json']
        """
        folder = Path(folder)
        files: dict[Path, Any] = {
            folder / "summary.json": json.dumps(self.to_dict(), indent=1, ensure_ascii=False).encode(errors="replace")
        }
        if page:
            files[folder / "report.html"] = self.to_html().encode(errors="replace")
        if self.fit is not None:
            files[folder / "fit.nc"] = fit_bytes(self.fit)
        write_files(files)
        return folder

    def __repr__(self) -> str:
        return "\n".join(
            [f"{self.title}: {self.verdict}", *(f"{question} {answer}" for question, answer in self.answers.items())]
        )

    def _repr_html_(self) -> str:
        page = html.escape(self.to_html())
        return (
            f'<iframe title="howsure report" sandbox srcdoc="{page}" style="width:100%;height:46em;border:0"></iframe>'
        )
