"""Ridge regression on one-hot labels, which takes its examples in batches."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from everken.errors import EverkenError

_BLOCK = 1000


class RidgeRegression:
    """W = (HᵀH + λI)⁻¹HᵀY, for all the features H [N, M] and targets Y [N, C] added so far.

    While N ≤ M it uses the equal dual form W = Hᵀ(HHᵀ + λI)⁻¹Y, whose matrix is the smaller one,
    and whose Cholesky factor only gains rows. From then on it keeps HᵀH and HᵀY, and no examples.
    """

    def __init__(self, penalty: float, like: Tensor) -> None:
        self.penalty, self.width = penalty, like.shape[1]
        self.features, self.targets = like[:0], like.new_zeros(0, 0)
        self.factor = like.new_zeros(0, 0)
        self.sums: tuple[Tensor, Tensor] | None = None

    def add(self, h: Tensor, y: Tensor, weight: Tensor) -> None:
        """Examples whose squared errors count `weight` times. `y` includes the newest class."""
        root = weight.sqrt()[:, None].to(h.dtype)
        h, targets = root * h, root * one_hot(y, int(y.max()) + 1)
        if self.sums is None and len(self.features) + len(h) > self.width:
            self.sums = self.features.T @ self.features, self.features.T @ self.targets
            self.features = self.targets = self.factor = h.new_zeros(0, 0)
        if self.sums is None:
            self._extend_factor(h)
            self.features = torch.cat([self.features, h])
            self.targets = torch.cat([_widened(self.targets, targets), targets])
        else:
            gram, products = self.sums
            for first in range(0, self.width, _BLOCK):  # HᵀH is symmetric, so half of it will do
                block = slice(first, first + _BLOCK)
                gram[first:, block] += h[:, first:].T @ h[:, block]
                gram[block, first:] = gram[first:, block].T.clone()
            self.sums = gram, _widened(products, targets) + h.T @ targets

    def weights(self) -> Tensor:
        """[M, C]."""
        if self.sums is None:
            return self.features.T @ _solve(self.factor, self.targets)
        gram, products = self.sums
        return _solve(self._cholesky(gram.clone()), products)

    def _extend_factor(self, h: Tensor) -> None:
        """[[K, B], [Bᵀ, D]] has the factor [[L, 0], [Sᵀ, chol(D − SᵀS)]], where S = L⁻¹B."""
        old = len(self.factor)
        side = torch.linalg.solve_triangular(self.factor, self.features @ h.T, upper=False)
        self.factor = pad(self.factor, (0, len(h), 0, len(h)))
        self.factor[old:, :old] = side.T
        self.factor[old:, old:] = self._cholesky(h @ h.T - side.T @ side)

    def _cholesky(self, matrix: Tensor) -> Tensor:
        """Of `matrix` + λI. The matrix is overwritten."""
        matrix.diagonal().add_(self.penalty)
        factor, failed = torch.linalg.cholesky_ex(matrix)
        if failed:
            raise EverkenError("ridge is too small for these features to be solved: raise it")
        return factor


def _solve(factor: Tensor, right: Tensor) -> Tensor:
    """(L Lᵀ)⁻¹ `right`. Unlike `cholesky_solve`, this does not copy the factor."""
    half = torch.linalg.solve_triangular(factor, right, upper=False)
    return torch.linalg.solve_triangular(factor.T, half, upper=True)


def _widened(columns: Tensor, like: Tensor) -> Tensor:
    """With a column of zeros for each new class."""
    return pad(columns, (0, like.shape[1] - columns.shape[1]))
