"""The user's model as NumPy functions of its parameters, on PyMC's unconstrained scale."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from pymc.gp.cov import BaseCovariance, Stationary
from pymc.pytensorf import rvs_in_graph
from pytensor.graph.replace import graph_replace

from bayescal.core.spectra import Floats
from bayescal.gp.pymc_priors import PYTENSOR_LOCK
from bayescal.models.custom.definition import Definition
from bayescal.models.custom.staging import Function, Staged


class Graphs:
    """``z`` is the vector of all the model's parameters, transformed to the real line."""

    def __init__(self, definition: Definition) -> None:
        self.definition, self.model = definition, definition.priors
        with PYTENSOR_LOCK:
            point = self.model.initial_point(random_seed=0)
        values = self.model.value_vars
        #: By name, the shape of each parameter's part of ``z``.
        self.layout = {value.name: point[value.name].shape for value in values}
        self.start = np.concatenate([[], *(point[name].ravel() for name in self.layout)])
        self._z = pt.vector("z", shape=self.start.shape)
        ends = np.cumsum([0, *(point[name].size for name in self.layout)])
        self._parts = {
            value: value.type.filter_variable(self._z[start:stop].reshape(self.layout[value.name]))
            for value, start, stop in zip(values, ends[:-1], ends[1:], strict=True)
        }
        self._covariance = _with_distances_apart(definition.gp.cov_func)
        self._new = pt.matrix("X", shape=(None, definition.X.shape[1]))

    @cached_property
    def _calibration(self) -> list[Any]:
        own = self.definition
        signal, noise = self._covariance(own.X), own.noise_with_offsets()(own.X)
        mean = own.gp.mean_func(own.X) + np.zeros(len(own.X))
        return self._of_z([mean, signal, noise], [self.model.logp()])

    @cached_property
    def calibration(self) -> Function:
        """z -> the calibration's mean, its covariances of signal and noise, and the log prior."""
        return Staged(self._calibration, [self._z])()

    @cached_property
    def gradient(self) -> Function:
        """(z, a, W) -> the gradient of a·mean + sum(W * covariance) + the log prior."""
        mean, signal, noise, log_prior = self._calibration
        a, W = pt.vector("a"), pt.matrix("W")
        known = {log_prior: pt.ones(()), mean: a, signal + noise: W}
        with PYTENSOR_LOCK:
            found = pt.grad(None, self._z, known_grads=known, disconnected_inputs="ignore")
        return Staged([found], [self._z, a, W])()

    @cached_property
    def marginal(self) -> Callable[[Floats], Function]:
        """X -> z -> the rows' mean, covariance with the calibration, variance, and groups' part."""
        return self._for_new_rows(diag=True)

    @cached_property
    def joint(self) -> Callable[[Floats], Function]:
        """As :attr:`marginal`, with covariances between the rows for their variances."""
        return self._for_new_rows(diag=False)

    def _for_new_rows(self, diag: bool) -> Staged:
        own, X = self.definition, self._new
        outputs = [
            own.gp.mean_func(X),
            self._covariance(own.X, X),
            self._covariance(X, diag=diag),
            own.noise(X, diag=diag),
            own.group_variance,
        ]
        return Staged(self._of_z(outputs), [self._z], [X])

    @cached_property
    def _described(self) -> Function:
        model = self.model
        densities = model.logp(model.free_RVs, jacobian=False, sum=False)
        return Staged(self._of_z(model.unobserved_RVs, [*densities, model.logp()]), [self._z])()

    def groups_of(self, z: Floats) -> tuple[xr.Dataset, xr.Dataset, Floats]:
        """(chain, draw, parameter) as ``posterior`` and ``log_prior``, and the prior of ``z``."""
        model = self.model
        columns = zip(*map(self._described, np.concatenate(z)), strict=True)
        *arrays, of_z = [np.reshape(c, (*z.shape[:2], *np.shape(c[0]))) for c in columns]
        posterior = self.definition.labelled(arrays)
        # A multivariate prior has one density for all the elements along its last dimensions.
        log_prior = {
            variable.name: (posterior[variable.name].dims[: values.ndim], values)
            for variable, values in zip(model.free_RVs, arrays[len(posterior) :], strict=True)
        }
        densities = xr.Dataset(log_prior)
        labels = {dim: posterior[dim] for dim in densities.dims}
        return posterior, densities.assign_coords(labels), of_z

    def _of_z(self, of_variables: Sequence[Any], of_values: Sequence[Any] = ()) -> list[Any]:
        with PYTENSOR_LOCK:
            tensors = [pt.as_tensor(output).astype("float64") for output in of_variables]
            outputs = [*self.model.replace_rvs_by_values(tensors), *of_values]
            if rvs_in_graph(outputs):
                raise ValueError(
                    "The GP uses a random variable that build did not make. Make every prior "
                    'inside build, with a name, as pm.LogNormal("length_scale", 0, 1).'
                )
            return graph_replace(outputs, self._parts, strict=False)


def _with_distances_apart(part: Any) -> Any:
    """A copy of a covariance function that finds distances before it applies a length scale.

    PyMC scales the spectra first, and so finds all their distances again for each length scale.
    """
    if isinstance(part, list):
        return [_with_distances_apart(item) for item in part]
    if not isinstance(part, BaseCovariance):
        return part
    twin = copy.copy(part)
    vars(twin).update({name: _with_distances_apart(item) for name, item in vars(part).items()})
    stock = isinstance(part, Stationary) and type(part).square_dist is Stationary.square_dist
    if stock and all(part.ls.type.broadcastable):
        unit = Stationary(part.input_dim, ls=1.0)

        def square_dist(X: Any, Xs: Any) -> Any:
            centre = X.mean(axis=0)  # distances between raw spectra would lose their last digits
            return unit.square_dist(X - centre, None if Xs is None else Xs - centre) / part.ls**2

        vars(twin)["square_dist"] = square_dist
    return twin
