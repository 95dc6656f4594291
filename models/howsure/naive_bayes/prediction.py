"""Class probabilities, their intervals and each feature's evidence, in chunks of rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from howsure.core.arithmetic import log_mean_exp, log_sum_exp, sorted_quantiles
from howsure.core.draws import Draws
from howsure.core.parallel import BATCH_CELLS, chunks, thread_map
from howsure.core.settings import Settings
from howsure.inference.importance import smoothed_weights
from howsure.naive_bayes.blocks.base import Block, LeftOut, Values
from howsure.naive_bayes.fitting import posterior_draws
from howsure.naive_bayes.spec import Spec
from howsure.naive_bayes.wild import wild_cells

DRAWS = 1000  # behind an interval
_MOST_REDRAWN, _LEAST_DRAWS = 5e7, 200  # a huge vocabulary is drawn again for each call, so it gets fewer
_RANKING_CELLS = 5_000_000  # of evidence, which ranks the features
_MOST_ADDED = 1e7  # added blocks hold all their draws at once
DEPTH = 3.0  # nats. A sparse Dirichlet draws most shares as next to 0, which no row that has the level could be
_WEIGHT_DRAWS = 100  # of the calibration weights, in a class probability


def spread(weights: np.ndarray) -> np.ndarray:
    """How much of a term's posterior spread remains at these weights.

    A weight below 1 stands for that share of the rows. Two copies at a half each then spread as one term does.
    """
    return np.maximum(weights, np.sqrt(weights))


def ranking_rows(spec: Spec) -> int:
    return int(np.clip(_RANKING_CELLS / (len(spec.classes) * (len(spec.kinds) + 1)), 50, 1000))


def normalised(joint: np.ndarray) -> np.ndarray:
    """Log probabilities over axis 1. They stay -inf where every class is impossible."""
    return joint - np.nan_to_num(log_sum_exp(joint, 1, keepdims=True), neginf=0)


def by_weight_draw(log_share: np.ndarray, evidence: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(n, K, S) log probabilities, for (S, T) draws of the terms' weights."""
    ruled_out = np.isneginf(evidence)  # by a point estimate, and so at any weight
    if ruled_out.any():
        log_share, evidence = np.where(ruled_out.any(axis=2), -np.inf, log_share), np.where(ruled_out, 0, evidence)
    logits = (evidence.reshape(-1, evidence.shape[2]) @ weights.T).reshape(*evidence.shape[:2], len(weights))
    return normalised(log_share[..., None] + logits)


def weighted(log_share: np.ndarray, evidence: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Log probabilities averaged over the draws of the weights."""
    return log_mean_exp(by_weight_draw(log_share, evidence, weights))


@dataclass
class Predictor:
    spec: Spec
    draws: Callable[[], Draws]  # called only when no closed form serves
    cores: int | None

    @classmethod
    def exact(cls, spec: Spec, cores: int | None = 1) -> "Predictor":
        """For probabilities and evidence under conjugate priors."""
        return cls(spec, lambda: posterior_draws(spec, Settings(seed=spec.seed)), cores)

    @cached_property
    def values(self) -> Values:
        redrawn = sum(
            math.prod(array.shape) for block in self.spec.blocks for _, array in block.unstored(1, 1).values()
        )
        most = _MOST_ADDED if self.spec.plan.added else _MOST_REDRAWN
        return self.draws().subset(int(np.clip(most / (redrawn + 1), _LEAST_DRAWS, DRAWS)))

    @cached_property
    def log_share(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.spec.shares.probabilities()[0])

    def weight_draws(self, count: int | None = None) -> np.ndarray:
        """(S, groups) weights; ones without calibration. With `count`, one for each posterior draw."""
        if self.spec.weights is None:
            return np.ones((count or 1, len(self.spec.groups)))
        draws = self.spec.weights.draws
        weights = draws.subset(count or _WEIGHT_DRAWS)["weight"]
        if count is None and self.spec.plan.groups is not None:  # with the mean of all, a few draws are as steady
            weights = weights * draws.values["weight"].mean(axis=(0, 1)) / weights.mean(axis=0)
        return weights[np.arange(count or len(weights)) % len(weights)]

    def term_weights(self, count: int | None = None) -> np.ndarray:
        """(S, T): `weight_draws` for each term, and 0 for one that is not in use."""
        return np.pad(self.weight_draws(count), ((0, 0), (0, 1)))[:, self.spec.group_of]

    def over_rows[R](self, frame: pd.DataFrame, cells: float, work: Callable[[list[Any], slice], R]) -> list[R]:
        """Apply `work` to each block's data for a slice of rows, given the array cells that one row needs."""
        data = self.spec.encode(frame)
        if not self.spec.is_conjugate:
            cells += len(self.spec.classes) * len(self.spec.terms) * len(self.values["class_share"])
        parts = chunks(len(frame), BATCH_CELLS / cells)
        return thread_map(lambda rows: work([matrix[rows] for matrix in data], rows), parts, self.cores)

    def block_evidence(self, block: Block, data: Any) -> np.ndarray:
        return block.evidence(data) if block.conjugate else log_mean_exp(block.by_term(self.values, data))

    def evidence(self, data: list[Any], rows: int) -> np.ndarray:
        """(n, K, groups). The posterior factorises over features, so each one's draws can be averaged alone."""
        parts = [self.block_evidence(block, part) for block, part in zip(self.spec.blocks, data)]
        return self.spec.grouped(np.concatenate([np.empty((rows, len(self.log_share), 0)), *parts], axis=2))

    def log_proba(self, frame: pd.DataFrame) -> np.ndarray:
        """-inf throughout a row that a point estimate finds impossible in every class."""
        classes, features = len(self.log_share), len(self.spec.terms) + 1
        weights = self.weight_draws()

        def plain(data: list[Any], rows: slice) -> np.ndarray:
            joint = np.empty((classes, rows.stop - rows.start)).T  # classes far apart: sums over them run along rows
            joint[:] = self.log_share
            for block, part in zip(self.spec.blocks, data):
                joint += block.total(part) if block.conjugate else self.block_evidence(block, part).sum(axis=2)
            return normalised(joint)

        def calibrated(data: list[Any], rows: slice) -> np.ndarray:
            return weighted(self.log_share, self.evidence(data, rows.stop - rows.start), weights)

        if self.spec.weights is None and self.spec.plan.groups is None:
            return np.concatenate(self.over_rows(frame, features * (4 + classes / 4), plain))
        return np.concatenate(self.over_rows(frame, classes * (features + len(weights)), calibrated))

    def leave_one_out(self, frame: pd.DataFrame, left_out: LeftOut) -> tuple[np.ndarray, np.ndarray]:
        """Each row's evidence by group, given the other rows, and its Pareto k where that takes importance sampling."""

        def work(data: list[Any], rows: slice) -> tuple[np.ndarray, np.ndarray]:
            out = LeftOut(left_out.labels[rows], left_out.weights[rows])
            own = np.arange(len(out.labels)), out.labels
            parts, pareto_k = [np.empty((len(out.labels), len(self.log_share), 0))], np.zeros(len(out.labels))
            for block, part in zip(self.spec.blocks, data):
                if block.conjugate:
                    parts.append(block.evidence(part, out))
                    continue
                each = block.by_term(self.values, part)
                log_weights, k = smoothed_weights(out.weights * each[own].sum(axis=1).T)
                parts.append(log_mean_exp(each))
                parts[-1][own] = log_sum_exp(each[own] + log_weights.T[:, None], -1)
                pareto_k = np.maximum(pareto_k, k)
            return self.spec.grouped(np.concatenate(parts, axis=2)), pareto_k

        evidence, pareto_k = zip(*self.over_rows(frame, len(self.log_share) * (len(self.spec.terms) + 20), work))
        return np.concatenate(evidence), np.concatenate(pareto_k)

    def over_draws[R](self, frame: pd.DataFrame, work: Callable[[np.ndarray], R]) -> list[R]:
        """Apply `work` to chunks of p(class | x, draw), shaped (n, K, S).

        A chosen model's weights were fitted to the predictive evidence, so its blocks' draws give only the spread.
        """
        if self.spec.estimate != "predictive":
            return [work(np.exp(self.log_proba(frame))[..., None])]
        shares = np.log(self.values["class_share"]).T
        weights, ends = self.term_weights(shares.shape[1]), np.cumsum([len(f.terms) for f in self.spec.blocks])
        depth, is_chosen = np.inf, self.spec.plan.is_chosen
        if is_chosen:
            weights, depth = np.broadcast_to(spread(weights.mean(axis=0)), weights.shape), DEPTH
        terms = [f.summed(self.values, w, depth) for f, w in zip(self.spec.blocks, np.split(weights, ends, axis=1))]
        by_group = self.weight_draws(shares.shape[1]).T

        def chunk(data: list[Any], rows: slice) -> R:
            logits = terms[0](data[0]) if terms else np.zeros((rows.stop - rows.start, *shares.shape))
            for term, part in zip(terms[1:], data[1:]):
                logits += term(part)
            if is_chosen:
                logits -= logits.mean(axis=2, keepdims=True)
                logits += self.evidence(data, len(logits)) @ by_group
            logits += shares
            logits -= logits.max(axis=1, keepdims=True)
            p = np.exp(logits.clip(-690, 0, out=logits), out=logits)
            p /= p.sum(axis=1, keepdims=True)
            return work(p)

        # A large Dirichlet is drawn again for each chunk, and a covariance is projected, so there the chunks are large.
        return self.over_rows(frame, shares.size / (1 if all(f.dims for f in self.spec.blocks) else 5), chunk)

    def notes(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's notes, every one preceded by "; "."""
        notes = np.full(len(frame), "", dtype=object)
        for block in self.spec.blocks:
            for rows, texts in block.notes(frame):
                notes[rows] += np.array([f"; {text}" for text in texts], dtype=object)
        for name, rows in wild_cells(frame, self.spec.plan.limits).items():
            notes[rows] += f"; {name} is far outside the training values, and was left out"
        return notes

    def ranking(self, frame: pd.DataFrame, left_out: LeftOut, weights: np.ndarray) -> list[str]:
        """The columns, from the one that alone gives these held rows' classes the most probability."""
        alone = replace(self, spec=replace(self.spec, plan=replace(self.spec.plan, added=(), groups=None)))
        evidence, _ = alone.leave_one_out(frame, left_out)
        own = np.exp(normalised(evidence + self.log_share[:, None]))[np.arange(len(frame)), left_out.labels]
        columns = list(alone.spec.terms.values())
        return list(dict.fromkeys(name for j in np.argsort(-weights @ own, kind="stable") for name in columns[j]))

    def uncertainty(self, frame: pd.DataFrame, tails: tuple[float, float]) -> list[np.ndarray]:
        """Lower and upper (n, K), then aleatoric and epistemic entropy (n,) in nats."""

        def summarise(p: np.ndarray) -> list[np.ndarray]:
            aleatoric = -np.einsum("nks,nks->n", p, np.log(np.maximum(p, 1e-300))) / p.shape[2] + 0.0
            epistemic = np.zeros(len(p))
            if p.shape[2] > 1:
                epistemic = np.maximum(entr(p.mean(axis=2)).sum(axis=1) - aleatoric, 0)
            p.sort(axis=2)
            return [*sorted_quantiles(p, tails), aleatoric, epistemic]

        return [np.concatenate(parts) for parts in zip(*self.over_draws(frame, summarise))]
