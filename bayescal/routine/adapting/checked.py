"""What corrected and adapted models share: their error and their flags come from check samples."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayescal.core.distribution import Mixture
from bayescal.core.inputs import Inputs
from bayescal.core.records import stored
from bayescal.core.repeats import means_by
from bayescal.core.samples import Samples
from bayescal.core.spectra import SAMPLE, Floats, listing
from bayescal.evaluation.metrics import rmsep
from bayescal.models import results
from bayescal.models.domain import Domain, representative_rows
from bayescal.models.model import Model
from bayescal.models.predictor import Predictor
from bayescal.models.scan_filter import ScanNoise
from bayescal.routine.adapting.checks import sides_of
from bayescal.routine.adapting.regression import DeviatedRegression
from bayescal.routine.adjusted import Adjusted, calibration_of, scans_of
from bayescal.routine.junk import faults

#: Rows enough for the flags: old and new ones, and old ones to judge junk by.
_MOST_CALIBRATION_ROWS, _MOST_NEW_ROWS, _ROWS_FOR_JUNK = 160, 120, 50
#: The noise is at least this many times the laboratory's known variance, which is part of it.
_ABOVE_THE_LABORATORY = 1.1


@stored(None, "checks slips left_out unlabeled")
class Checked(Adjusted):
    """A model for the conditions of its check samples, whose out-of-fold error is ``rmsecv_``."""

    on_checks = True
    _remedy = "the new conditions need a calibration of their own"
    checks: Samples | None
    #: Which of the checks were set aside.
    slips: np.ndarray
    #: Each check's distribution, found without it. Files of format 1 lack it.
    left_out: Mixture | None = None
    #: Spectra of the new conditions that have no reference.
    unlabeled: Floats | None = None

    def _rest_on(
        self,
        base: Model,
        parent: Model,
        regression: DeviatedRegression,
        checks: Samples,
        slips: np.ndarray,
        errors: Mixture,
    ) -> None:
        """``errors`` is each sound check's out-of-fold error, with zero for its reference."""
        self.checks, self.slips, old = checks, slips, base.predictor_
        kept = regression.noise.kept
        least = (1 - kept) * _ABOVE_THE_LABORATORY * (old.laboratory_variance or 0.0)
        noise = replace(regression.noise, variance=max(regression.noise.variance, least))
        regression = replace(regression, noise=noise)
        features = old.pretreated(Inputs(checks.spectra, checks.covariates))
        final = regression.distribution(features)
        mean, variance = final.latent_moments()
        estimate = mean.copy()
        estimate[~slips], variance[~slips] = errors.latent_moments()
        estimate[~slips] += checks.y[~slips]
        # The checks' own scatter includes that of their scans, so it replaces the old allowance.
        if scan_noise := old.scan_noise:
            scan_noise = replace(scan_noise, added_variance=kept * scan_noise.added_variance)
        if checks.scans is not None and checks.scan_rows is not None:
            scans = features[checks.scan_rows].holding(old.features(checks.scans))
            shifts = regression.mean(scans) - mean[checks.scan_rows]
            scan_noise, (repeated, chosen) = _scan_noise(checks, shifts), checks.one_scan_each()
            estimate[repeated] += shifts[chosen]
            variance[repeated] += np.mean(shifts**2)
        out_of_fold = Mixture.single(estimate, np.sqrt(variance * (1 - 2 / final.df)), final.df)
        self.left_out = out_of_fold = replace(out_of_fold, response=checks.response)
        self._wrap(
            base,
            parent,
            *(
                (checks, out_of_fold)
                if self.cross_validated
                else (base.samples_, base.out_of_fold_)
            ),
            regression=regression,
            scan_noise=scan_noise,
            rmsecv=float(rmsep(results.out_of_fold_errors(out_of_fold, checks)[~slips])),
            n_samples=int(np.sum(~slips)),
            domain=None,
        )

    @property
    def known_scans(self) -> Floats:
        return self.samples_.spectra[:0] if self.checks is None else scans_of(self.checks)

    @property
    def set_aside_(self) -> np.ndarray:
        """Ids of the check samples whose reference is taken for a slip."""
        return self.samples_.ids[:0] if self.checks is None else self.checks.ids[self.slips]

    @property
    def suspects_(self) -> np.ndarray:
        return self.set_aside_ if self.cross_validated else self.base.suspects_

    @property
    def predictor_(self) -> Predictor:
        if self._predictor.domain is None:
            self._predictor = replace(self._predictor, domain=self._find_domain())
        return self._predictor

    def _find_domain(self) -> Domain:
        calibration, predictor = calibration_of(self), self._predictor
        old, new = calibration.samples_.spectra, []
        old = old[representative_rows(len(old), _MOST_CALIBRATION_ROWS)]
        if self.checks is not None:
            new.append(self.checks.single_scans().values)
        if self.unlabeled is not None:
            new.append(self.unlabeled[representative_rows(len(self.unlabeled), _MOST_NEW_ROWS)])
        spectra = np.vstack(new)
        sound = ~faults(spectra, old[representative_rows(len(old), _ROWS_FOR_JUNK)]).any(axis=0)
        spectra = spectra[sound] if sound.mean() > 0.5 else spectra
        domain = calibration.domain_.moved_to(
            predictor.features(old), spectra, predictor.features(spectra)
        )
        if self.checks is None or self.left_out is None:
            return replace(domain, largest_sd=np.inf)
        mixture = self.left_out[~self.slips]
        estimate, errors = mixture.moments()[0], self._errors(self.left_out.moments()[0])
        # The range reaches past a limit as far as such samples are thought to lie.
        return domain.reaching(
            estimate - errors[~self.slips], estimate, np.sqrt(mixture.latent_moments()[1])
        )

    def _errors(self, estimates: Floats) -> Floats:
        assert self.checks is not None
        errors = estimates - self.checks.references
        return np.where(sides_of(self.checks) * errors > 0, 0.0, errors)

    @property
    def errors_(self) -> xr.Dataset:
        """Each check sample's ``reference``, and its out-of-fold error ``before`` and ``after``.

        An estimate beyond a reference that is only a limit has no error.
        """
        if (checks := self.checks) is None or self.left_out is None:
            raise ValueError("This model holds no errors of check samples. Validate it instead.")
        scans = replace(checks.single_scans(), groups=None)
        before = self._errors(self.base.predictor_.estimate(scans))
        after, units = self._errors(self.left_out.moments()[0]), results.units_of(checks)
        return xr.Dataset(
            {
                "reference": (SAMPLE, checks.references, units),
                "before": (SAMPLE, before, units),
                "after": (SAMPLE, after, units),
                "set_aside": (SAMPLE, self.slips),
            },
            {SAMPLE: checks.ids},
        )

    @property
    def notes_(self) -> list[str]:
        return [*([] if self.cross_validated else self.base.notes_), *self.cautions]

    @property
    def cautions(self) -> list[str]:
        """The notes that are about the check samples."""
        if (checks := self.checks) is None or self.left_out is None:
            return []
        notes = list(checks.notes)
        if self.slips.any():
            estimates, sides = self.left_out[self.slips].moments()[0], sides_of(checks)
            named = [
                f"{checks.ids[row]} ({'< >'[sides[row] + 1].strip()}{checks.references[row]:g}, "
                f"where {estimate:.3g} is expected)"
                for row, estimate in zip(np.flatnonzero(self.slips), estimates, strict=True)
            ]
            notes.append(
                f"Set aside {len(named)} check sample(s) whose reference is far off: "
                f"{listing(named, 20)}. Look for a typo or a mixed-up sample."
            )
        spread = checks.references[~self.slips].std(ddof=1)
        error = rmsep(self._errors(self.left_out.moments()[0])[~self.slips])
        if error > 0.97 * spread > 2 * self.base.rmsecv_:
            notes.append(
                "The model predicts the check samples no better than their mean does: its error is "
                f"{error:.3g}, and their standard deviation is {spread:.3g}. Check that the "
                f"references are {checks.target} and belong to these spectra. If they do, "
                f"{self._remedy}."
            )
        return notes

    def _describe_errors(self) -> list[str]:
        if self.left_out is None:
            return []
        errors = self.errors_.isel({SAMPLE: ~self.slips})
        limits = self.checks is not None and self.checks.censoring is not None
        return [
            f"Error on the check samples: {rmsep(errors.before.values):.3g} before, and "
            f"{rmsep(errors.after.values):.3g} after (each left out in turn"
            f"{', and none for an estimate beyond a limit' if limits else ''}). Under the old "
            f"conditions it was {self.base.rmsecv_:.3g}."
        ]


def _scan_noise(checks: Samples, shifts: Floats) -> ScanNoise:
    """From how far each scan's prediction is from that of its sample's mean spectrum."""
    _, owner, counts = np.unique(
        np.asarray(checks.scan_rows), return_inverse=True, return_counts=True
    )
    within = shifts - means_by(owner, shifts)[owner]
    return ScanNoise(
        len(counts) / len(checks) * float(np.mean(shifts**2)),
        float(1 / np.mean(1 / counts)),
        float(within @ within / (len(shifts) - len(counts))),
    )
