"""Shapley values by Gaussian-process regression on a game's odd interactions.

With coalitions coded as z in {-1, 1}^M, the game's odd part is modelled as a linear term plus a process
over the interactions of order 3, 5, ..., in which each further player costs a factor rho. The values
are those of the fitted game, which have a closed form.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import comb

import numpy as np

from whybox.arrays import Bools, Floats, batches, small_sample_factor
from whybox.games.least_squares import LeastSquares
from whybox.games.pairs import PairedSolver, Pairs
from whybox.games.solver import apply

DECAYS = (0.5, 1.5, 3.0)  # rho times the number of players; one fixed value loses on threshold games
NUGGET = 1e-6
CORE_PAIRS = 2_048  # fitting is cubic in this, and keeps 100 MB


class Fit:
    """The process for one rho, as matrices that act on the odd part.

    It solves the bordered system [[K, Z], [Z', 0]] by blocks. K keeps its linear term, which changes no
    answer, since Z absorbs it, and is better conditioned so.
    """

    def __init__(self, pairs: Pairs, rho: float) -> None:
        from scipy.linalg import cho_factor, cho_solve, lapack

        self.signs = signs = pairs.signs
        players = signs.shape[1]
        agreeing = np.arange(players + 1)
        product = (1 + rho) ** agreeing * (1 - rho) ** (players - agreeing)
        self.by_agreement = (product - product[::-1]) / 2
        kernel = self.kernel(signs)
        inner = np.arange(1, len(kernel))  # the first pair is fitted exactly, so the values add up
        kernel[inner, inner] += NUGGET * (self.by_agreement[-1] - rho * players)
        factor, _ = cho_factor(kernel, lower=True, check_finite=False)
        self.log_determinant = 2 * np.log(np.diag(factor)).sum()
        lower = np.tril(lapack.dpotri(factor, lower=True, overwrite_c=True)[0])
        self.precision = lower + np.tril(lower, -1).T
        spread = self.precision @ signs
        normal = cho_factor(signs.T @ spread)
        self.log_determinant += 2 * np.log(np.diag(normal[0])).sum()
        self.slopes = cho_solve(normal, spread.T)
        self.precision -= spread @ self.slopes
        shares = _shares(pairs, rho)
        self.values = 2 * self.slopes + shares.T @ self.precision
        self.noise = self.values**2 * (1 - pairs.sampled)
        self.noise *= self._caution(rho, kernel, shares) * small_sample_factor(len(signs) - players) ** 2

    def kernel(self, signs: Floats) -> Floats:
        """The covariance of other coalitions with the fitted ones."""
        agreeing = (signs @ self.signs.T + signs.shape[1]) / 2
        return np.asarray(self.by_agreement[agreeing.astype(np.intp)])

    def _caution(self, rho: float, kernel: Floats, shares: Floats) -> float:
        """Narrow the jackknife's variance, which is too wide when the fit is good.

        The process knows both its true variance and what the jackknife would report on average. Going
        half of the way, on a log scale, leaves a margin for games that are unlike the process.
        """
        players = len(self.values)
        orders = range(3, min(players, 61) + 1, 2)
        prior = players * sum(comb(players - 1, k - 1) * rho**k * 4 / k**2 for k in orders)
        with_linear = shares + 2 * rho * self.signs
        true = prior + 4 * rho * players + ((self.values @ kernel - 2 * with_linear.T) * self.values).sum()
        reported = (self.noise / np.diag(self.precision)).sum()
        return float(np.sqrt(np.clip(true / reported, 0.01, 1))) if reported else 1.0


def _shares(pairs: Pairs, rho: float) -> Floats:
    """The Shapley values of the interactions in a kernel centred on each coalition, (pairs, players)."""
    players = pairs.members.shape[1]
    nodes, weights = np.polynomial.legendre.leggauss(12)
    step = rho * (nodes + 1) / 2
    inside = np.arange(players)[:, None]  # how many of the other players are in the coalition
    product = (1 + step) ** inside * (1 - step) ** (players - 1 - inside)
    integral = (product + product[::-1]) @ weights / 2
    others = pairs.members.sum(axis=1, keepdims=True) - pairs.members
    return np.asarray(rho * pairs.signs * (integral[others] - 2))


class GaussianProcess(PairedSolver):
    """Each game keeps the likeliest of a few rates of decay.

    Past ``core`` pairs, the process is fitted to that many, and least squares on all of them estimates
    what it missed. So the error goes on falling with the budget, at a cost that is no longer cubic.
    """

    def __init__(self, pairs: Pairs, rhos: tuple[float, ...] = (), core: int = CORE_PAIRS) -> None:
        super().__init__(pairs)
        self.core = pairs.first(core)
        self.rest = None if self.core.all() else LeastSquares(pairs)
        fitted = Pairs(pairs.members[self.core], pairs.sampled[self.core])
        rhos = rhos or tuple(sorted({min(0.5, decay / self.players) for decay in DECAYS}))
        self.fits = [Fit(fitted, rho) for rho in rhos]
        # Each pair stands for those of its size that were not drawn.
        self.unseen = fitted.shapley_weights() * (1 / fitted.sampled - 1)

    def estimate(self, worths: Floats) -> tuple[Floats, Floats]:
        odd = self.odd_part(worths)
        values = np.empty((len(odd), self.players, odd.shape[2]))
        variance = np.empty_like(values)
        for fit, games, coefficients in self._likeliest(odd[:, self.core]):
            known = odd[games][:, self.core]
            values[games] = apply(fit.values, known)
            left_out = coefficients / np.diag(fit.precision)[:, None]
            if self.rest is None:
                variance[games] = apply(fit.noise, left_out**2) + self._squared_bias(left_out)
                continue
            missed, slopes, others = odd[games], apply(fit.slopes, known), np.flatnonzero(~self.core)
            for part in batches(len(others), len(fit.signs)):
                signs = self.rest.signs[others[part]]
                missed[:, others[part]] -= apply(signs, slopes) + apply(fit.kernel(signs), coefficients)
            missed[:, self.core] = 0
            values[games] += apply(self.rest.values, missed)
            missed[:, self.core] = left_out
            variance[games] = apply(self.rest.noise, missed**2)
        return values, variance

    def _squared_bias(self, left_out: Floats) -> Floats:
        """The error that the jackknife misses, as the residuals lean one way by more than their noise.

        They do in a game like a maximum or a long AND, which jumps beside the full or empty coalition.
        """
        return np.maximum(0, apply(self.unseen, left_out) ** 2 - apply(self.unseen**2, left_out**2))

    def _likeliest(self, odd: Floats) -> Iterator[tuple[Fit, Bools, Floats]]:
        """Each fit, the games that choose it, and their coefficients."""
        coefficients = [apply(fit.precision, odd) for fit in self.fits]
        # One choice for all outputs, so that the classes' contributions still cancel.
        misfit = np.maximum([(odd * each).sum(axis=(1, 2)) for each in coefficients], 1e-300)
        penalty = np.array([fit.log_determinant for fit in self.fits])
        choice = np.argmin((odd.shape[1] - self.players) * np.log(misfit) + penalty[:, None], axis=0)
        for k in np.unique(choice):
            yield self.fits[k], choice == k, coefficients[k][choice == k]
