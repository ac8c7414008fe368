"""Partial least-squares and principal component regression."""

from typing import Any

from bayescal.core.records import stored
from bayescal.models.linear.model import FactorModel
from bayescal.models.linear.pca import cross_validate_pcr, fit_pcr, fit_pcr_to_fold
from bayescal.models.linear.pls import cross_validate_pls, fit_pls


@stored("plsr", "form pca_rank")
class PLSR(FactorModel):
    """Partial least-squares regression, on centred and not autoscaled spectra.

    Parameters
    ----------
    n_components : int, optional
        The number of factors. By default cross-validation chooses it.
    max_components : int
        The most factors to try.
    selection : {"simplest", "minimum"}
        The fewest factors whose mean squared error is within 5% of the least, or the least error.
    cv : int or "loo"
        The number of folds.
    form : {"wold", "martens"}
        Orthogonal scores, or scores on the orthogonal weights. The predictions are the same.
    unlabeled_method : {"auto", "pca-plsr", "sequential-kf-plsr", "kf-plsr"}
        How ``fit`` uses unlabeled spectra. "auto" is PCA-PLSR where that is better than leaving
        them out. A named method is always used.
    centring : {"separate", "pooled"}
        Centre labeled and unlabeled spectra on their own means, which keeps drift out of the
        model, or on their common mean.
    pca_rank : int, optional
        The principal components to project on, with unlabeled spectra. By default it is chosen.
    preprocess : list of steps, optional
    response : {"identity", "log", "sqrt"}
        The scale on which the references are modelled.
    random_state : int, optional
        Seed of the folds.

    Attributes
    ----------
    n_components_ : int
    coef_, intercept_ : numpy.ndarray, float
        ``X @ coef_ + intercept_`` is the prediction for preprocessed ``X``, on the response scale.
        They include the ``scan_filter_``, if there is one.
    factors_ : xarray.Dataset
        Scores, loadings, weights, coefficients and VIP, with their labels.
    rmsecv_path_ : numpy.ndarray
        The cross-validated error with 1, 2, ... factors.
    folds_ : numpy.ndarray
        Each calibration sample's fold.
    unlabeled_ : UnlabeledUse or None
        Whether unlabeled spectra had ``shifted`` and were ``used``, and at what ``pca_rank``.

    Examples
    --------
    >>> import bayescal as bc
    >>> data = bc.datasets.simulate(60, 30)
    >>> model = bc.PLSR(n_components=5, preprocess=[bc.SNV()]).fit(data.spectra, "nitrogen")
    >>> model.coef_.shape
    (30,)
    """

    unlabeled_methods = ("pca-plsr", "sequential-kf-plsr", "kf-plsr")
    _factors = staticmethod(fit_pls)
    _cross_validate = staticmethod(cross_validate_pls)

    def __init__(
        self,
        *,
        n_components: int | None = None,
        max_components: int = 25,
        selection: str = "simplest",
        cv: int | str = 10,
        form: str = "wold",
        unlabeled_method: str = "auto",
        centring: str = "separate",
        pca_rank: int | None = None,
        preprocess: Any = None,
        response: str = "identity",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.max_components = max_components
        self.selection = selection
        self.cv = cv
        self.form = form
        self.unlabeled_method = unlabeled_method
        self.centring = centring
        self.pca_rank = pca_rank
        self.preprocess = preprocess
        self.response = response
        self.random_state = random_state


@stored("pcr")
class PCR(FactorModel):
    """Principal component regression, on centred and not autoscaled spectra.

    The other parameters, and the attributes, are those of :class:`PLSR`.

    Parameters
    ----------
    unlabeled_method : {"auto", "thomas", "kf-pcr"}
        How ``fit`` uses unlabeled spectra. "auto" is Thomas' PCR where that is better than leaving
        them out. A named method is always used.

    Examples
    --------
    >>> import bayescal as bc
    >>> data = bc.datasets.simulate(60, 30)
    >>> model = bc.PCR(n_components=5).fit(data.spectra, "nitrogen")
    >>> model.n_components_
    5
    """

    unlabeled_methods = ("thomas", "kf-pcr")
    _factors = staticmethod(fit_pcr)
    _fold_factors = staticmethod(fit_pcr_to_fold)
    _cross_validate = staticmethod(cross_validate_pcr)

    def __init__(
        self,
        *,
        n_components: int | None = None,
        max_components: int = 25,
        selection: str = "simplest",
        cv: int | str = 10,
        unlabeled_method: str = "auto",
        centring: str = "separate",
        preprocess: Any = None,
        response: str = "identity",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.max_components = max_components
        self.selection = selection
        self.cv = cv
        self.unlabeled_method = unlabeled_method
        self.centring = centring
        self.preprocess = preprocess
        self.response = response
        self.random_state = random_state
