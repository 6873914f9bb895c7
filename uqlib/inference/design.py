"""The linear model behind every test on samples, with one row for each independent unit."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .. import io
from .._checks import Array
from .methods import Options
from .tables import as_groups, as_numbers, as_table, check_one_order

COLLINEAR = 1e-7  # a column is, if the others leave less than this share of its length


@dataclass(frozen=True)
class Study:
    """A row for each map. Without a `variable`, the maps' mean is tested against 0."""

    variable: Array | None
    covariates: dict[str, Array]  # (N, columns) each
    units: Array

    @classmethod
    def of(cls, samples: list[io.Items], variable: Any, covariates: Any, groups: Any) -> "Study":
        if not all(sample.has_names for sample in samples):
            check_one_order(variable, covariates, groups)
        n, columns = sum(map(len, samples)), {}
        if covariates is not None:
            for key, column in as_table(covariates, samples, "covariates").items():
                name = key if isinstance(key, str) else f"column {key}"
                if name in columns:
                    raise ValueError(f"covariates has two columns named {name!r}")
                columns[name] = as_numbers(column, f"covariate {name!r}")
        units = np.arange(n) if groups is None else as_groups(groups, samples)[0]
        return cls(None if variable is None else np.asarray(variable, float), columns, units)

    def take(self, rows: Array) -> "Study":
        """The study of some of the maps."""
        return replace(
            self,
            variable=None if self.variable is None else self.variable[rows],
            covariates={name: columns[rows] for name, columns in self.covariates.items()},
            units=np.unique(self.units[rows], return_inverse=True)[1],
        )


class Design:
    """y = xβ + Zγ + error, where y holds the `rows` of the maps, and the null is β = 0.

    `contrast` (n,) is the part of x that Z does not explain, scaled from `length` to 1. `nuisance`
    (n, k) is an orthonormal basis of Z, whose first column is constant if `intercept`. `moves`
    names the ways to draw from the null: "flips" change the signs of whole `units`, and "shuffles"
    reorder the rows within `blocks`.
    """

    def __init__(self, study: Study, options: Options) -> None:
        permutes, n_maps = options.method == "permutation", len(study.units)
        self._summary, self.units, compared = _summary(study, permutes)
        self.n, self.n_units = len(self.units), int(self.units.max(initial=-1)) + 1
        self.within = within = compared.startswith("within")
        self.blocks = self.units if self.n_units < self.n else np.zeros(self.n, int)
        self.intercept = study.variable is not None and not within
        self.moves = ["flips"]
        if permutes and (self.intercept or self.n_units < self.n):
            self.moves = ["shuffles"] if options.equal_variance else ["shuffles", "flips"]

        columns = {"the constant": np.ones((self.n, 1))} if self.intercept else {}
        for name, values in study.covariates.items():
            if within:  # the comparison itself removes what is constant in each unit
                first = np.unique(study.units, return_index=True)[1][study.units]
                rows = self.rows(values - values[first])
                columns[repr(name)] = rows[:, rows.any(axis=0)]
            else:
                columns[repr(name)] = _centred(self.rows(values))
        x = np.ones(self.n) if study.variable is None else self.rows(study.variable)
        self.variable = x
        columns["what is tested"] = (_centred(x) if self.intercept else x)[:, None]
        terms = sum(column.shape[1] for column in columns.values())
        self.df = self.n - terms - (self.n_units if self.n_units < self.n else 0)
        # The sizes of the groups, if x has two values.
        self.sizes = np.unique((x / (np.abs(x).max() or 1)).round(12), return_counts=True)[1]
        if self.df < 3 or (len(self.sizes) == 2 and self.intercept and self.sizes.min() < 2):
            raise ValueError(
                f"too few maps: got {self.n_units} independent units for {terms} terms, and a t "
                "map needs 3 degrees of freedom and 2 units a group"
            )
        basis, self.length = _orthonormal(columns)
        self.nuisance, self.contrast = basis[:, :-1], basis[:, -1]
        self.two_groups = self.intercept and terms == 2 and len(self.sizes) == 2

        words = [f"{self.n_units:,} independent units"]
        if compared:
            words.append(f"{n_maps:,} maps, compared {compared}")
        words.append(f"adjusted for {', '.join(study.covariates) or 'nothing'}")
        if self.intercept:
            loose = "variances may differ, unless a few maps lie far out"
            words.append("equal variances" if options.equal_variance else loose)
        self.assumed = "; ".join(words)

    def rows(self, values: Array) -> Array:
        """From (maps, ...) to (n, ...)."""
        return values if self._summary is None else self._summary @ values

    def arrangements(self, move: str) -> float:
        """How many distinct draws a move has, where that may be few."""
        if move == "flips":
            return 2**self.n_units
        return math.comb(self.n, self.sizes[0]) if self.two_groups else math.inf


def _summary(study: Study, permutes: bool) -> tuple[Any, Array, str]:
    """The matrix from maps to rows if they differ, each row's unit, and the comparison in words.

    A unit's maps are not independent, so it gives one row: their mean, or their slope on the
    variable if that varies more within units than between them.
    """
    units, x = study.units, study.variable
    counts, n = np.bincount(units), len(units)
    if len(counts) == n:
        return None, np.arange(n), ""
    members = sparse.csr_array((np.ones(n), (units, np.arange(n))))
    means = members / counts[:, None]
    steps = np.zeros(n) if x is None else x - (means @ x)[units]
    if x is None or steps @ steps < (1 - COLLINEAR) * n * x.var() / 2 or not np.ptp(x):
        return means.tocsr(), np.arange(len(counts)), "by each unit's mean"
    squares = members @ steps**2
    varying = np.flatnonzero(squares > COLLINEAR**2 * squares.max())
    left_out = len(counts) - len(varying)
    words = "within units" + f", without {left_out:,} that allow no comparison" * bool(left_out)
    ordered = (np.sort(steps[units == unit]) for unit in varying)
    if permutes and not all(np.allclose(one / one[-1], -one[::-1] / one[-1]) for one in ordered):
        # One map against the mean of three is skewed if the maps are, and flips need symmetry.
        # Shuffles within units do not, so every map keeps its row, less its unit's mean.
        rows = np.flatnonzero(np.isin(units, varying))
        centring = (sparse.eye_array(n) - members.T @ means).tocsr()
        return centring[rows], np.searchsorted(varying, units[rows]), words
    slopes = members[varying] * steps / squares[varying, None]
    return slopes.tocsr(), np.arange(len(varying)), words


def _centred(columns: Array) -> Array:
    """Less their means, and exactly 0 where they differ by rounding alone."""
    return (columns - columns.mean(axis=0)) * (np.ptp(columns, axis=0) > 1e-12 * abs(columns[0]))


def _orthonormal(columns: dict[str, Array]) -> tuple[Array, float]:
    """An orthonormal basis in the order of the columns, and what is left of the last one."""
    matrix = np.hstack(list(columns.values()))
    names = np.repeat(list(columns), [column.shape[1] for column in columns.values()])
    lengths = np.linalg.norm(matrix, axis=0)
    basis, triangle = np.linalg.qr(matrix / np.where(lengths > 0, lengths, 1))
    left = triangle.diagonal()
    for j in np.flatnonzero(np.abs(left) < COLLINEAR)[:1]:
        weights = np.linalg.solve(triangle[:j, :j], triangle[:j, j])
        others = " and ".join(dict.fromkeys(names[:j][np.abs(weights) > COLLINEAR**0.5]))
        fault = f"is collinear with {others}" if others else "is the same in all units"
        raise ValueError(f"{names[j]} {fault}, so its effect cannot be told apart")
    return basis * np.sign(left), float(abs(left[-1]) * lengths[-1])
