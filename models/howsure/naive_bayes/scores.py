"""Scores of class probabilities against true labels, with row weights."""

import numpy as np
import pandas as pd


def calibration_curve(proba: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    """For bins of the predicted class's probability: its mean, how often that class was right, and the rows."""
    confidence, right = proba.max(axis=1), proba.argmax(axis=1) == labels
    bins = np.digitize(confidence, [0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
    merged, gathered, least = np.zeros(9, dtype=int), 0.0, min(20, weights.sum() / 3)
    for index, size in enumerate(np.bincount(bins, weights, 9)[:-1]):  # a bin with few rows joins the next
        gathered += size
        merged[index + 1] = merged[index]
        if gathered >= least:
            merged[index + 1] += 1
            gathered = 0.0
    bins = merged[bins]
    rows = np.bincount(bins, weights)
    used = rows > 0
    stated, observed = (np.bincount(bins, weights * values)[used] / rows[used] for values in (confidence, right))
    return pd.DataFrame({"stated": stated, "observed": observed, "rows": rows[used]})


def class_scores(log_proba: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """An impossible true label makes the log loss infinite. Such rows are counted, never clipped."""
    terms, proba = log_proba[np.arange(len(labels)), labels], np.exp(log_proba)
    curve = calibration_curve(proba, labels, weights)
    return {
        "log_loss": float(-np.average(terms, weights=weights)),
        "accuracy": float(np.average((proba.argmax(axis=1) == labels) & np.isfinite(terms), weights=weights)),
        "calibration_error": float(np.average(np.abs(curve["stated"] - curve["observed"]), weights=curve["rows"])),
        "infinite_losses": float(weights[np.isinf(terms)].sum()),
    }


def class_tables(
    log_proba: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: list[str]
) -> dict[str, pd.DataFrame]:
    size = len(classes)
    confusion = np.bincount(labels * size + log_proba.argmax(axis=1), weights, size * size).reshape(size, size)
    with np.errstate(invalid="ignore"):
        precision, recall = (confusion.diagonal() / confusion.sum(axis=axis) for axis in (0, 1))
        f1 = 2 * confusion.diagonal() / (confusion.sum(axis=0) + confusion.sum(axis=1))
    return {
        "confusion": pd.DataFrame(confusion, pd.Index(classes, name="true"), pd.Index(classes, name="predicted")),
        "per_class": pd.DataFrame(
            {"precision": precision, "recall": recall, "f1": f1, "rows": confusion.sum(axis=1)},
            pd.Index(classes, name="class"),
        ),
        "calibration": calibration_curve(np.exp(log_proba), labels, weights),
    }


def predicted_class(table: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """From `predict_table`: each row's most probable class, and that class's `p`, `lower` and `upper`."""
    parts = {part: table.filter(regex=rf"^{part}\[").to_numpy() for part in ("p", "lower", "upper")}
    best = parts["p"].argmax(axis=1)
    return best, pd.DataFrame({part: values[np.arange(len(best)), best] for part, values in parts.items()}, table.index)
