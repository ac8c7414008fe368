"""What ``print`` says of a fitted AutoGPR."""

import re

import xarray as xr

from bayescal.models.auto.ensemble import Ensemble
from bayescal.models.auto.relevance import leading_ranges

_MOST_PRETREATMENTS = 6
_MEMBERS = "It is a weighted mean of these"


def describe_relevance(relevance: xr.Dataset, units: str | None) -> list[str]:
    shares = relevance["share"].sum("wavelength")
    pretreatments = [
        f"  {share.item():4.0%}  {share.pretreatment.item()}"
        + (f" (window {share.window.item()})" if share.window > 1 else "")
        for share in shares.sortby(-shares)[:_MOST_PRETREATMENTS]
        if share >= 0.005
    ]
    ranges = [
        f"  {share:4.0%}  {start:g} to {stop:g} {units or ''}".rstrip()
        for start, stop, share in leading_ranges(relevance)
    ]
    return [
        "Pretreatments that it relies on most:",
        *pretreatments,
        f"{relevance.attrs['axis'].capitalize()}s that it relies on most:",
        *ranges,
    ]


def describe_members(ensemble: Ensemble, approximation: str) -> list[str]:
    lines = [f"{_MEMBERS} {approximation} Gaussian processes:"]
    for member, weight in zip(ensemble.members, ensemble.pool.weights, strict=True):
        process = member.posterior.process
        lines.append(f"  {weight:4.0%}  {member.name}: {process.kernel!r}")
        values = process.values(member.posterior.centre)
        width = max(map(len, values))
        lines += [
            f"          {name:<{width}}  {value:<8.3g}  prior {process.priors[name]}"
            for name, value in values.items()
        ]
    return lines


def without_members(description: str) -> str:
    """A model's description for a laboratory, which has no use for the members' parameters."""
    return re.sub(rf"\n  {_MEMBERS}.*(\n   .*)*", "", description)
