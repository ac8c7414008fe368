"""What a comparison found, in plain words."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from scipy import stats

from bayescal.core.spectra import counted
from bayescal.evaluation.metrics import ratio
from bayescal.evaluation.paired import MIN_FOR_HALVES


def comparison_verdict(groups: Mapping[str, xr.Dataset], ci_prob: float, fair: bool) -> list[str]:
    """The headline, then the best model against each other, where it errs, and the intervals."""
    rmsep = groups["metrics"].rmsep
    names = _ranked(rmsep)
    best, error = names[0], amount(float(rmsep.min()), rmsep.attrs.get("units"))
    closing = [*_breakdown_lines(groups, best), *_interval_lines(groups, ci_prob)]
    if len(names) == 1:
        return [f"{best} has an RMSEP of {error}.", *closing]
    if not fair:
        return [
            f"{best} has the lowest error here (RMSEP {error}), which proves nothing.",
            *closing,
        ]
    pairs = {other: between(groups["pairs"], best, other) for other in names[1:]}
    close = [other for other, pair in pairs.items() if pair.better.item() != best]
    if (n := int(groups["metrics"].n[0])) < MIN_FOR_HALVES:
        # The intervals of so few rest on normal errors, which nothing can check.
        few = f"{n} samples are too few to show that it is better"
        return [f"{best} has the lowest error (RMSEP {error}), but {few}.", *closing]
    if not close:
        headline = f"{best} is clearly the most accurate (RMSEP {error})."
    else:
        headline = (
            f"{best} has the lowest error (RMSEP {error}), but these samples do not show that it "
            f"is better than {in_words(close, 'or')}."
        )
    lines = [headline]
    for other, pair in pairs.items():
        times, low, high = ratio_over(pair, best)
        form = ".3f" if abs(low - 1) < 0.01 else ".2f"
        span = f"{low:{form}} " + (f"to {high:{form}}" if np.isfinite(high) else "upwards")
        lines.append(
            f"The RMSEP of {other} is {times:{form}} times that of {best} ({percent(ci_prob)} "
            f"interval {span}): "
            + ("no clear difference." if other in close else f"{best} is better.")
        )
    return [*lines, *_tail_lines(groups, names), *closing]


def _tail_lines(groups: Mapping[str, xr.Dataset], names: list[str]) -> list[str]:
    lines, best, tails = [], names[0], groups["tail_pairs"]
    for tail in tails.subset.values[groups["tails"].n.values[:, 0] >= MIN_FOR_HALVES]:
        part = tails.sel(subset=tail)
        better = {other: between(part, best, other).better.item() for other in names[1:]}
        findings = []
        if beaten := [other for other, winner in better.items() if winner == best]:
            findings.append(f"{best} is better than {in_words(beaten)}")
        if ahead := [other for other, winner in better.items() if winner == other]:
            findings.append(f"{best} is worse than {in_words(ahead)}")
        if findings:
            lines.append(f"For the {tail} of references, {', and '.join(findings)}.")
    return lines


def _breakdown_lines(groups: Mapping[str, xr.Dataset], best: str) -> list[str]:
    """Only the range: of many subsets, some pair would differ clearly by chance."""
    if "breakdown" not in groups:
        return []
    own = groups["breakdown"].sel(model=best)
    rmsep = own.rmsep[own.n >= MIN_FOR_HALVES]
    if rmsep.size < 2:
        return []
    low, high = (
        f"{amount(end.item(), rmsep.attrs.get('units'))} for {end.subset.item()}"
        for end in rmsep[np.argsort(rmsep.values)[[0, -1]]]
    )
    return [f"The RMSEP of {best} runs from {low} to {high}."]


def _interval_lines(groups: Mapping[str, xr.Dataset], ci_prob: float) -> list[str]:
    coverage, n = groups["scores"].coverage.dropna("model"), int(groups["metrics"].n[0])
    low, high = np.array(stats.binom.interval(0.95, n, ci_prob)) / n
    lines = [
        f"The {percent(ci_prob)} prediction intervals of {name} are too "
        f"{'narrow' if share < low else 'wide'}: they hold {share:.0%} of the references."
        for name, share in zip(coverage.model.values, coverage.values, strict=True)
        if not low - 1e-9 <= share <= high + 1e-9
    ]
    if high == 1:
        lines += _middle_lines(groups["pointwise"].sel(model=coverage.model[coverage == 1]), n)
    if coverage.size and not lines:
        shares = dict.fromkeys(f"{share:.0%}" for share in np.sort(coverage.values)[[0, -1]])
        lines.append(
            f"The {percent(ci_prob)} prediction intervals hold {' to '.join(shares)} of the "
            f"references, which is within chance for {n} samples."
        )
    return lines


def _middle_lines(points: xr.Dataset, n: int) -> list[str]:
    """In a small set, intervals of any width may hold every reference. Their middles tell."""
    inside = (abs(points.pit - 0.5) <= 0.25).to_pandas().T
    shares = inside.groupby(points.replicate_of.values).mean().mean()
    most = stats.binom.ppf(0.999, n, 0.5) / n
    return [
        f"The prediction intervals of {name} are too wide: those that should hold 50% of the "
        f"references hold {share:.0%}."
        for name, share in shares.items()
        if share > most + 1e-9
    ]


def splits_verdict(groups: Mapping[str, xr.Dataset]) -> list[str]:
    """The best model on average, and how often one split alone showed it.

    The splits share samples, so their spread gives no valid interval for the mean.
    """
    rmsep, n_splits = groups["summary"].rmsep, groups["metrics"].sizes["split"]
    best, *others = _ranked(rmsep)
    least = float(rmsep.min())
    error = amount(least, rmsep.attrs.get("units"))
    lines = [
        f"Over {counted(n_splits, 'random split')}, {best} has the lowest mean RMSEP ({error})."
    ]
    for other in others:
        winners = between(groups["pairs"], best, other).better.values
        won, lost = np.sum(winners == best), np.sum(winners == other)
        clear = [
            f"{name} is clearly better in {count} of {counted(n_splits, 'split')}"
            for name, count in ((best, won), (other, lost))
            if count
        ]
        lines.append(
            f"The mean RMSEP of {other} is {ratio(rmsep.sel(model=other).item(), least):.2f} times "
            f"that of {best}: {', and '.join(clear) or 'no split shows a clear difference'}."
        )
    return lines


def curve_verdict(rmsep: xr.DataArray) -> list[str]:
    """The best model at each end of a learning curve, and how soon it matches the others."""
    sizes, units = rmsep["size"].values, rmsep.attrs.get("units")
    lines = [
        f"With {size} calibration samples, {_ranked(rmsep.sel(size=size))[0]} has the lowest mean "
        f"RMSEP ({amount(float(rmsep.sel(size=size).min()), units)})."
        for size in dict.fromkeys(sizes[[0, -1]])
    ]
    best, *others = _ranked(rmsep.isel(size=-1))
    for other in others:
        matches = rmsep.sel(model=best).values <= rmsep.sel(model=other).values[-1]
        from_then_on = np.logical_and.accumulate(matches[::-1])[::-1]
        if (enough := sizes[from_then_on.argmax()]) < sizes[-1]:
            lines.append(f"{best} does as well with {enough} as {other} does with {sizes[-1]}.")
    return lines


def _ranked(rmsep: xr.DataArray) -> list[str]:
    return [str(name) for name in rmsep.model.values[np.argsort(rmsep.values, kind="stable")]]


def between(pairs: xr.Dataset, one: str, other: str) -> xr.Dataset:
    """The entry of ``pairs`` for two models, in whichever order it has them."""
    members = np.isin([pairs["first"].values, pairs["second"].values], [one, other])
    return pairs.isel(pair=int(members.all(axis=0).argmax()))


def ratio_over(pair: xr.Dataset, name: str) -> np.ndarray:
    """A pair's RMSEP ratio and its limits, with the model ``name`` as the denominator."""
    values = np.array([pair[f"rmsep_ratio{end}"].item() for end in ("", "_lower", "_upper")])
    with np.errstate(divide="ignore"):
        return values if pair["second"].item() == name else 1 / values[[0, 2, 1]]


def amount(value: float, units: str | None) -> str:
    digits = np.format_float_positional(value, precision=3, fractional=False, trim="-")
    return f"{digits} {units}" if units else digits


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def in_words(names: list[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
