"""Real tables for the benchmarks: bundled, from scikit-learn, and whichever known files are in --data-dir."""

from pathlib import Path

import numpy as np
from sklearn import datasets

from howsure import read_table

BUNDLED = Path(__file__).parent.parent / "data"

# file -> target
CLASSIFICATION = {
    "penguins": "species",
    "house_votes_84": "party",
    "soybean": "Class",
    "mushrooms": "type",
    "titanic_counts": "Survived",
    "sms_spam": "label",
}
REGRESSION = {
    "concrete": "compressive_strength",
    "mauna_loa_co2": "co2",
    "mcycle": "accel",
    "yacht": "residuary_resistance",
    "airline_passengers": "passengers",
}


def find(name, data_dir):
    paths = [Path(folder) / f"{name}.csv" for folder in (BUNDLED, data_dir) if folder]
    return next((read_table(path) for path in paths if path.exists()), None)


def classification(data_dir):
    """Yields name, X, y and the features to ask for."""
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True), {}
    for name, target in CLASSIFICATION.items():
        if (table := find(name, data_dir)) is None:
            continue
        if name == "titanic_counts":
            table = table.iloc[np.repeat(np.arange(len(table)), table.pop("Freq").astype(int))].reset_index(drop=True)
        y = table.pop(target)
        yield (
            name,
            table,
            y,
            {"sms_spam": {"text": "text"}, "soybean": dict.fromkeys(table, "categorical")}.get(name, {}),
        )


def regression(data_dir):
    """Yields name, X and y, as arrays that both libraries take."""
    yield "diabetes", *datasets.load_diabetes(return_X_y=True)
    penguins = find("penguins", None).select_dtypes("number").dropna()
    yield "penguin mass", penguins.drop(columns="body_mass_g").to_numpy(), penguins["body_mass_g"].to_numpy()
    for name, target in REGRESSION.items():
        if (table := find(name, data_dir)) is not None:
            y = table.pop(target).to_numpy()
            if "date" in table:
                table["date"] = table["date"].dt.year + (table["date"].dt.month - 1) / 12
            yield name, table.to_numpy(float), y
