"""A kernel bound to a table's inputs: covariance matrices for a batch of draws, and their gradient."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from howsure.core.errors import InputError
from howsure.core.names import column_name
from howsure.gp.inputs import Inputs
from howsure.gp.kernels.base import Kernel, Leaf, Slope
from howsure.inference.space import Theta, count_of, pick

type Pullback = Callable[[np.ndarray], Theta]  # dL/dK to dL/dθ. Only the symmetric part of dL/dK matters.

_KEPT_CELLS = 1600**2  # 20 MB


class Factor:
    """One simple kernel bound to its inputs and to its parameters' names."""

    def __init__(self, leaf: Leaf, name: str, prefix: str, inputs: Inputs, fixed: Collection[str]) -> None:
        self.leaf, self.name, self.prefix = leaf, name, prefix
        names, places = inputs.names, inputs.places
        allowed = list(range(len(names))) if leaf.takes_labels else inputs.measured
        usual = [j for j in allowed if inputs.items[j].is_group == leaf.takes_groups]
        self.columns = list(dict.fromkeys(names.index(column_name(c, names)) for c in leaf.columns)) or usual
        if leaf.takes_groups and (not self.columns or self.columns != usual):
            raise InputError("A group kernel acts on the column that --group (group=) names.")
        if not self.columns or not set(self.columns) <= set(allowed):
            raise InputError(f"A {leaf.kind} kernel needs numeric or date inputs.")
        self.index = np.concatenate([np.r_[places[j]] for j in self.columns])  # its encoded columns
        self.owner = np.repeat(np.arange(len(self.columns)), [inputs.items[j].width for j in self.columns])
        self._own = [prefix + name for name in (*leaf.column_parameters, *leaf.scalar_parameters)]
        self.is_fixed, self._kept = set(self._own) <= set(fixed), (np.empty(0), b"", np.empty(0))

    def _constant(self, theta: Theta, X: np.ndarray) -> np.ndarray | None:
        """The rows' own matrix, if no draw can change it. It is kept for the same array of rows and values."""
        if not self.is_fixed or X[..., 0].size * X.shape[-2] > _KEPT_CELLS:
            return None
        (rows, kept, matrix), key = self._kept, b"".join(theta[name][0].tobytes() for name in self._own)
        if rows is not X or kept != key:
            own = X[..., self.index]
            matrix = self.leaf.matrix(self.values(pick(theta, [0])), own, own)
            self._kept = X, key, matrix
        return matrix

    def values(self, theta: Mapping[str, Any]) -> dict[str, Any]:
        """Its own parameters, with an input's value repeated for each of its encoded columns."""
        by_column = {name: theta[self.prefix + name][..., self.owner] for name in self.leaf.column_parameters}
        return by_column | {name: theta[self.prefix + name] for name in self.leaf.scalar_parameters}

    def matrix(self, theta: Theta, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        if B is A and (constant := self._constant(theta, A)) is not None:
            return np.repeat(constant, count_of(theta), axis=0)
        own = A[..., self.index]
        found = self.leaf.matrix(self.values(theta), own, own if B is A else B[..., self.index])
        return found if self._own else np.repeat(found, count_of(theta), axis=0)

    def variance(self, theta: Theta, X: np.ndarray) -> np.ndarray | float:
        return self.leaf.variance(self.values(theta), X[:, self.index])

    def with_gradient(self, theta: Theta, X: np.ndarray) -> tuple[np.ndarray, Callable[[Slope], Theta]]:
        if (constant := self._constant(theta, X)) is not None:
            return constant, lambda _: {name: np.zeros(theta[name].shape[1]) for name in self._own}
        k, own_pullback = self.leaf.with_gradient(self.values(theta), X[..., self.index])

        def pullback(slope: Slope) -> Theta:
            return {
                self.prefix + name: np.bincount(self.owner, found) if name in self.leaf.column_parameters else found
                for name, found in own_pullback(slope).items()
            }

        return k, pullback


class Covariance:
    """A sum of terms, each an amplitude squared times a product of factors."""

    def __init__(self, kernel: Kernel, inputs: Inputs, fixed: Collection[str] = ()) -> None:
        """`fixed` names the parameters that are the same in every draw, whose derivatives nobody needs."""
        leaves, self.terms, self.fixed = kernel.leaves(), kernel.terms(), set(fixed)
        repeats = Counter(leaf.name or leaf.kind for leaf in leaves)
        seen: Counter[str] = Counter()
        self.factors = []
        for leaf in leaves:
            name = leaf.name or leaf.kind
            seen[name] += 1
            if repeats[name] > 1:
                name += f"_{seen[name]}" if name[-1].isdigit() else str(seen[name])
            self.factors.append(Factor(leaf, name, f"{name}_" if len(leaves) > 1 else "", inputs, fixed))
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
        """For one draw: the matrix as a stack of one, or of one for each block of X, and its pullback."""
        matrices, pullbacks = zip(*(factor.with_gradient(theta, X) for factor in self.factors))
        products = [reduce(np.multiply, (matrices[j] for j in term)) for term in self.terms]
        amplitudes = [theta[name][0] for name in self.amplitudes]

        def pullback(W: np.ndarray) -> Theta:
            result: Theta = {}
            for term, product, name, amplitude in zip(self.terms, products, self.amplitudes, amplitudes):
                weighted = W * product
                result[name] = 2 * amplitude * weighted.sum()
                for j in term:
                    by_factor = partial(reduce, np.multiply, [matrices[i] for i in term if i != j], W)
                    for key, slope in pullbacks[j](Slope(by_factor, weighted)).items():
                        result[key] = result.get(key, 0) + amplitude**2 * slope
            return result

        return reduce(np.ndarray.__iadd__, (a[0] ** 2 * k for a, k in zip(amplitudes, products))), pullback
