"""The least-squares support vector machine as a calibration model."""

from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from bayescal.core.distances import median_distance, squared_distances
from bayescal.core.distribution import Mixture
from bayescal.core.folds import assign_folds, fold_rows
from bayescal.core.memory import require_memory
from bayescal.core.records import stored
from bayescal.core.samples import Samples
from bayescal.core.spectra import SAMPLE, Floats, Ints
from bayescal.core.threads import blas_threads_for
from bayescal.models.classical import chain_without
from bayescal.models.linear.baseline import Baseline, scale_and_df
from bayescal.models.lssvm.machine import Machine
from bayescal.models.lssvm.regression import LSSVMRegression
from bayescal.models.lssvm.system import FoldErrors, SummedErrors, inverse_from
from bayescal.models.lssvm.tuning import SearchSpace, tune

#: Square matrices that are alive at once, with tenfold and with leave-one-out errors.
_MATRICES, _MATRICES_FOR_LOO = 5, 8
#: Steps that learn cost a factorisation for each fold, so tuning merges folds down to this many.
_MOST_REFITS = 10


@stored("lssvm", "noise_precision length_scale cv", folds="folds_")
class LSSVM(Baseline):
    """Least-squares support vector machine with an intercept and the kernel exp(−d² / 2ℓ²).

    Parameters
    ----------
    noise_precision : float, optional
        γ, the weight of the errors against smoothness. Tuned when None.
    length_scale : float, optional
        ℓ, in the units of the preprocessed spectra. Tuned when None.
    cv : int or "loo"
        Folds of the cross-validated error that tuning minimises.
    preprocess : list of steps, optional
    response : {"identity", "log", "sqrt"}
        The scale on which the references are modelled.
    random_state : int, optional
        Seed of the folds and of the annealing.

    Attributes
    ----------
    noise_precision_, length_scale_ : float
    dual_coef_ : numpy.ndarray
        α, one for each calibration sample.
    intercept_ : float
    folds_ : numpy.ndarray
        Each calibration sample's fold.

    Examples
    --------
    >>> import bayescal as bc
    >>> data = bc.datasets.simulate(60, 30)
    >>> model = bc.LSSVM(preprocess=[bc.SNV()], random_state=0).fit(data.spectra, "nitrogen")
    >>> model.dual_coef_.shape
    (60,)
    """

    def __init__(
        self,
        *,
        noise_precision: float | None = None,
        length_scale: float | None = None,
        cv: int | str = 10,
        preprocess: Any = None,
        response: str = "identity",
        random_state: Any = None,
    ) -> None:
        self.noise_precision = noise_precision
        self.length_scale = length_scale
        self.cv = cv
        self.preprocess = preprocess
        self.response = response
        self.random_state = random_state

    def _fit(
        self, samples: Samples, features: Floats, rng: np.random.Generator
    ) -> tuple[LSSVMRegression, Mixture]:
        samples.require_exact(type(self).__name__)
        n = len(samples)
        self.folds_ = assign_folds(n, self.cv, rng, samples.units)
        self._check_request(n)
        given_ridge = self.noise_precision and 1 / self.noise_precision
        space = SearchSpace(median_distance(features), self.length_scale, given_ridge)
        distances = _distances(features)
        with blas_threads_for(n):
            if any(space.free):
                folds = self.folds_ % _MOST_REFITS if self.preprocess_.learns else self.folds_
                # Fold -1 is never left out.
                folds = np.where(samples.in_tiny_group, -1, folds)
                y = samples.y / np.std(samples.y)
                plain = FoldErrors(distances, y, folds)
                errors = (
                    self._refitted_errors(samples, y, folds) if self.preprocess_.learns else plain
                )
                chosen = tune(errors, plain, folds, space, rng)
            else:
                chosen = space.parameters(np.empty(0))
            return self._solve(samples, features, distances, *chosen)

    def _refitted_errors(self, samples: Samples, y: Floats, folds: Ints) -> SummedErrors:
        """What tuning minimises if the preprocessing must be fitted in each fold."""
        parts = []
        for fold in np.unique(folds[folds >= 0]):
            rows = np.flatnonzero(folds == fold)
            features = chain_without(rows, self.preprocess, samples).apply(samples.spectra)
            parts.append(FoldErrors(_distances(features), y, np.where(folds == fold, 0, -1)))
        return SummedErrors(parts)

    def _solve(
        self,
        samples: Samples,
        features: Floats,
        distances: Floats,
        length_scale: float,
        ridge: float,
    ) -> tuple[LSSVMRegression, Mixture]:
        y = samples.y
        try:
            machine = Machine(features, y, length_scale, ridge)
            if self.preprocess_.learns:
                estimate, leverage = self._refitted(samples, machine)
            else:
                errors = FoldErrors(distances, y, self.folds_)
                inverse = inverse_from(machine.factor)
                estimate = y - errors.residuals(inverse)
                leverage = np.maximum(errors.variances(inverse) / ridge - 1, 0.0)
        except np.linalg.LinAlgError:
            raise ValueError(
                f"With noise_precision={1 / ridge:g} and length_scale={length_scale:g}, the "
                "LS-SVM's equations are singular. Lower noise_precision, or leave both as None."
            ) from None
        spread = np.sqrt(1 + leverage)
        n_tuned = (self.length_scale is None) + (self.noise_precision is None)
        scale, df = scale_and_df(samples, y - estimate, spread, 3, n_tuned)
        return LSSVMRegression(machine, scale, df), Mixture.single(estimate, scale * spread, df)

    def _check_request(self, n: int) -> None:
        for name in ("noise_precision", "length_scale"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < np.inf):
                raise ValueError(
                    f"{name} is {value!r}. Give a positive number, or None to tune it."
                )
        matrices = _MATRICES_FOR_LOO if self.cv == "loo" else _MATRICES
        require_memory(
            8 * n**2 * (matrices + _MOST_REFITS * self.preprocess_.learns),
            f"An LS-SVM of {n:,} samples",
            "Use GPR, which turns to inducing points on large sets, or PLSR.",
        )

    def _refitted(self, samples: Samples, whole: Machine) -> Floats:
        """Out-of-fold predictions and leverages, with the preprocessing fitted in each fold."""
        result = np.empty((2, len(samples)))
        for rows in fold_rows(self.folds_):
            features = chain_without(rows, self.preprocess, samples).apply(samples.spectra)
            training, y = np.delete(features, rows, axis=0), np.delete(samples.y, rows)
            machine = Machine(training, y, whole.length_scale, whole.ridge)
            result[:, rows] = machine.predict_with_leverage(features[rows])
        return result

    def _result_groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        solution = {
            "noise_precision": self.noise_precision_,
            "length_scale": self.length_scale_,
            "intercept": self.intercept_,
            "dual_coef": (SAMPLE, self.dual_coef_),
        }
        return {"solution": xr.Dataset(solution, {SAMPLE: self.samples_.ids})}

    def _describe(self) -> list[str]:
        return [
            f"{name}: {getattr(self, name + '_'):.4g}, "
            + ("tuned by cross-validation" if getattr(self, name) is None else "as given")
            for name in ("noise_precision", "length_scale")
        ]

    @property
    def machine_(self) -> Machine:
        return self.regression_.machine

    @property
    def noise_precision_(self) -> float:
        return 1 / self.machine_.ridge

    @property
    def length_scale_(self) -> float:
        return self.machine_.length_scale

    @property
    def dual_coef_(self) -> Floats:
        return self.machine_.alpha

    @property
    def intercept_(self) -> float:
        return self.machine_.intercept


def _distances(features: Floats) -> Floats:
    return squared_distances(features - features.mean(axis=0))
