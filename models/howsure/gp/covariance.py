"""A kernel bound to a table's inputs: covariance matrices for a batch of draws, and their gradient."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from howsure.core.errors import InputError
from howsure.core.names import column_name
from howsure.gp.inputs import Inputs
from howsure.gp.solvers.lapack import diagonal
from howsure.inference.space import Theta
from howsure.kernels import RBF, Kernel, Leaf, Linear, Matern12, Periodic, RationalQuadratic

type Pullback = Callable[[np.ndarray], Theta]  # dL/dK to dL/dθ. Only the symmetric part of dL/dK matters.


class Factor:
    """One simple kernel on its columns, with unit amplitude."""

    def __init__(self, leaf: Leaf, name: str, prefix: str, inputs: Inputs) -> None:
        self.leaf, self.name, self.prefix = leaf, name, prefix
        names, places = inputs.names, inputs.places
        allowed = inputs.measured if isinstance(leaf, Periodic) else list(range(len(names)))
        self.columns = list(dict.fromkeys(names.index(column_name(c, names)) for c in leaf.columns)) or allowed
        if not self.columns or not set(self.columns) <= set(allowed):
            raise InputError("A periodic kernel needs numeric or date inputs.")
        self.index = np.concatenate([np.r_[places[j]] for j in self.columns])
        self.owner = np.repeat(np.arange(len(self.columns)), [inputs.items[j].width for j in self.columns])

    def _alpha(self, theta: Theta) -> np.ndarray | None:
        return theta[self.prefix + "alpha"][:, :, None] if isinstance(self.leaf, RationalQuadratic) else None

    def _angles(self, theta: Theta, X: np.ndarray) -> np.ndarray:
        return X[:, self.index] * (2 * np.pi / theta[self.prefix + "period"][:, None, :])

    def features(self, theta: Theta, X: np.ndarray) -> np.ndarray:
        """(draws, rows, features): points between which plain distance is the kernel's r."""
        lengths = theta[self.prefix + "lengthscale"][:, None, self.owner]
        if isinstance(self.leaf, Periodic):
            angles = self._angles(theta, X)
            return np.concatenate([np.cos(angles) / lengths, np.sin(angles) / lengths], axis=-1)
        return X[:, self.index] / lengths

    def _closeness(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """h = -r²/2 for all pairs of rows."""
        half_a, half_b = (-0.5 * np.einsum("snd,snd->sn", z, z)[..., None] for z in (a, b))
        # One matrix product gives every pair, but loses digits far from the centre, and at Matérn 1/2's cusp.
        if min(half_a.min(initial=0), half_b.min(initial=0)) < -500 or isinstance(self.leaf, Matern12):
            from scipy.spatial.distance import cdist

            h = np.empty((len(a), a.shape[1], b.shape[1]))
            for left, right, out in zip(a, b, h):
                cdist(left, right, "sqeuclidean", out=out)
            return np.multiply(h, -0.5, out=h)
        left = np.concatenate([a, half_a, np.ones_like(half_a)], axis=-1)
        right = np.concatenate([b, np.ones_like(half_b), half_b], axis=-1)
        h = left @ right.transpose(0, 2, 1)
        if a is b:
            diagonal(h)[:] = 0
        return h

    def matrix(self, theta: Theta, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        a = self.features(theta, A)
        b = a if B is A else self.features(theta, B)
        if isinstance(self.leaf, Linear):
            return a @ b.transpose(0, 2, 1)
        return self.leaf.profile(self._closeness(a, b), self._alpha(theta))

    def variance(self, theta: Theta, X: np.ndarray) -> np.ndarray | float:
        return np.sum(self.features(theta, X) ** 2, axis=-1) if isinstance(self.leaf, Linear) else 1.0

    def with_gradient(
        self, theta: Theta, X: np.ndarray
    ) -> tuple[np.ndarray, Callable[[np.ndarray, np.ndarray], Theta]]:
        """For one draw: the matrix k, and a function from dL/dk and its product with k to dL/dθ."""
        features, alpha, leaf = self.features(theta, X), self._alpha(theta), self.leaf
        Z = features[0]
        if isinstance(leaf, Linear):
            h = k = (Z @ Z.T)[None]
        else:
            h = self._closeness(features, features)
            k = leaf.profile(h if isinstance(leaf, RBF) else h.copy(), alpha)

        def pullback(W: np.ndarray, Wk: np.ndarray) -> Theta:
            result = {}
            if isinstance(leaf, Linear):
                by_feature = W @ Z + W.T @ Z
            else:
                if isinstance(leaf, RationalQuadratic):
                    result[self.prefix + "alpha"] = np.array([np.vdot(W, leaf.alpha_slope(h, k, alpha))])
                W = Wk if isinstance(leaf, RBF) else W * leaf.slope(h, k, alpha)[0]
                padded = np.c_[Z, np.ones(len(Z))]
                pulled = W @ padded + (padded.T @ W).T
                by_feature = pulled[:, :-1] - pulled[:, -1:] * Z
            by_scale = -np.einsum("nd,nd->d", by_feature, Z)
            if isinstance(leaf, Periodic):
                (cos, sin), (by_cos, by_sin) = np.hsplit(Z, 2), np.hsplit(by_feature, 2)
                by_angle = (by_sin * cos - by_cos * sin) * self._angles(theta, X)[0]
                result[self.prefix + "period"] = -by_angle.sum(axis=0) / theta[self.prefix + "period"][0]
                by_scale = by_scale.reshape(2, -1).sum(axis=0)
            name = self.prefix + "lengthscale"
            return result | {name: np.bincount(self.owner, by_scale) / theta[name][0]}

        return k[0], pullback


class Covariance:
    """A sum of terms, each an amplitude squared times a product of factors."""

    def __init__(self, kernel: Kernel, inputs: Inputs) -> None:
        leaves, self.terms = kernel.leaves(), kernel.terms()
        repeats = Counter(leaf.name or leaf.kind for leaf in leaves)
        seen: Counter[str] = Counter()
        self.factors = []
        for leaf in leaves:
            name = leaf.name or leaf.kind
            seen[name] += 1
            name += f"{'_' * name[-1].isdigit()}{seen[name]}" if repeats[name] > 1 else ""
            self.factors.append(Factor(leaf, name, f"{name}_" if len(leaves) > 1 else "", inputs))
        if len({factor.name for factor in self.factors}) < len(leaves):
            raise InputError("Two parts of the kernel have the same name. Rename one with name=.")
        self.term_names = ["_".join(self.factors[j].name for j in term) for term in self.terms]
        self.amplitudes = [f"{name}_amplitude" if len(self.terms) > 1 else "amplitude" for name in self.term_names]

    def matrix(self, theta: Theta, A: np.ndarray, B: np.ndarray, terms: Sequence[int] | None = None) -> np.ndarray:
        """(draws, rows of A, rows of B), from all terms or the given ones."""

        def term(t: int) -> np.ndarray:
            product = reduce(np.ndarray.__imul__, (self.factors[j].matrix(theta, A, B) for j in self.terms[t]))
            product *= theta[self.amplitudes[t]][:, :, None] ** 2
            return product

        return reduce(np.ndarray.__iadd__, map(term, terms or range(len(self.terms))))

    def variance(self, theta: Theta, X: np.ndarray, terms: Sequence[int] | None = None) -> np.ndarray:
        total = np.zeros((len(theta[self.amplitudes[0]]), len(X)))
        for t in terms or range(len(self.terms)):
            factors = (self.factors[j].variance(theta, X) for j in self.terms[t])
            total += reduce(np.multiply, factors, theta[self.amplitudes[t]] ** 2)
        return total

    def with_gradient(self, theta: Theta, X: np.ndarray) -> tuple[np.ndarray, Pullback]:
        """For one draw: the matrix as a stack of one, and its pullback."""
        matrices, pullbacks = zip(*(factor.with_gradient(theta, X) for factor in self.factors))
        products = [reduce(np.multiply, (matrices[j] for j in term)) for term in self.terms]
        amplitudes = [theta[name][0] for name in self.amplitudes]

        def pullback(W: np.ndarray) -> Theta:
            result: Theta = {}
            for term, product, name, amplitude in zip(self.terms, products, self.amplitudes, amplitudes):
                weighted = W * product
                result[name] = 2 * amplitude * weighted.sum()
                for j in term:
                    # An RBF's slope is itself, so it needs only the weighted product.
                    others = () if isinstance(self.factors[j].leaf, RBF) else (matrices[i] for i in term if i != j)
                    for key, slope in pullbacks[j](reduce(np.multiply, others, W), weighted).items():
                        result[key] = result.get(key, 0) + amplitude**2 * slope
            return result

        return reduce(np.ndarray.__iadd__, (a[0] ** 2 * k for a, k in zip(amplitudes, products)))[None], pullback
