"""Run every analysis, and rebuild the gallery in reports/ from each one's title and first figure."""

import runpy
from pathlib import Path

NAMES = ["blobs", "sailing", "census", "xsinx", "penguins", "plain_pymc", "skewed", "forecast", "groups"]
NAMES += ["mauna_loa", "when_bayes_matters", "simulation_check"]

lines = [
    "# Gallery",
    "`make reports` runs the scripts in `analyses/`, writes each page to "
    "`reports/<name>/report.html` and rebuilds this gallery. It also writes the two interactive lessons, "
    "`reports/lessons/gaussian_process.html` and `naive_bayes.html`.",
]
runpy.run_path("analyses/lessons.py", run_name="__main__")
Path("reports/gallery").mkdir(parents=True, exist_ok=True)
for name in NAMES:
    page = runpy.run_path(f"analyses/{name}.py", run_name="__main__")["page"]
    picture = next(picture for finding in page.findings for picture in finding.figures)
    picture.figure.savefig(f"reports/gallery/{name}.png", dpi=80, metadata={"Software": None})
    lines += [f"## {page.title}", f"{page.lead} Script: [{name}.py](../analyses/{name}.py)."]
    lines += [f"![{picture.alt}](gallery/{name}.png)", picture.caption]
Path("reports/README.md").write_text("\n\n".join(lines) + "\n", encoding="utf-8")
