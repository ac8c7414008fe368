"""What every kernel is, and their sums and products (Rasmussen and Williams, section 4.2.4)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

from bayescal.core.records import stored
from bayescal.core.spectra import Floats
from bayescal.gp.pairs import Pairs, Points
from bayescal.gp.priors import Prior, ScaledPrior

#: Parameters by name, in their own units.
type Values = Mapping[str, Any]
#: The derivative of a kernel matrix by the log of a parameter. For a vector of parameters it is a
#: function instead, from weights to each derivative's weighted row sums.
type Derivative = Floats | Callable[[Floats], Floats]


class Kernel:
    """A covariance function. Kernels combine with ``+`` and ``*``.

    Once the brackets are multiplied out, each term of the sum has its own ``signal_sd``.
    """

    def terms(self) -> list[tuple[Basic, ...]]:
        """The kernel as a sum of products."""
        raise NotImplementedError

    def factors(self) -> list[Basic]:
        """Each basic kernel once. One that is used in several terms shares its parameters."""
        return list({id(factor): factor for term in self.terms() for factor in term}.values())

    def covariates(self, labelled: bool | None = None) -> list[str]:
        """The names of the columns that it acts on: all, or only those of labels or of numbers."""
        chosen = (f.on for f in self.factors() if labelled in (None, f.labelled))
        return list(dict.fromkeys(on for on in chosen if isinstance(on, str)))

    def __add__(self, other: Kernel) -> Kernel:
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: Kernel) -> Kernel:
        return Product(self, other) if isinstance(other, Kernel) else NotImplemented


@stored("kernel_sum", "left right")
@dataclass(frozen=True, repr=False)
class Sum(Kernel):
    left: Kernel
    right: Kernel

    def terms(self) -> list[tuple[Basic, ...]]:
        return self.left.terms() + self.right.terms()

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


@stored("kernel_product", "left right")
@dataclass(frozen=True, repr=False)
class Product(Kernel):
    left: Kernel
    right: Kernel

    def terms(self) -> list[tuple[Basic, ...]]:
        return [left + right for left in self.left.terms() for right in self.right.terms()]

    def __repr__(self) -> str:
        sides = (self.left, self.right)
        return " * ".join(f"({k!r})" if isinstance(k, Sum) else repr(k) for k in sides)


@stored(None, "on name priors")
class Basic(Kernel):
    """A kernel of unit size. A new one gives :meth:`value` and :meth:`pymc`, and if it has
    parameters of its own, :meth:`parameters` and :meth:`gradient`.
    """

    #: What :meth:`value` leaves out. Length scales are often many times the distances, so that a
    #: kernel is one to several digits and the information is in the rest.
    constant: ClassVar[float] = 0.0
    #: Whether it acts on labels, not numbers.
    labelled: ClassVar[bool] = False
    #: The default prior of its ``signal_sd``.
    signal: ClassVar[ScaledPrior]

    def __init__(self, on: Any = None, *, name: str | None = None, **priors: Prior) -> None:
        ends = isinstance(on, tuple | list) and len(on) == 2
        if not (on is None or isinstance(on, str) or ends and all(isinstance(e, Real) for e in on)):
            raise ValueError(
                f"on={on!r} is not understood. Leave it out for the whole spectrum, or give a "
                "range such as (1100, 1300), or the name of a covariate."
            )
        self.on, self.name, self.priors = tuple(on) if ends else on, name, priors
        known = ["signal_sd", *self.parameters()]
        if unknown := [key for key in priors if key not in known]:
            raise ValueError(
                f"{type(self).__name__} has no parameter {unknown[0]!r}. "
                f"It takes priors for {', '.join(known)}."
            )

    def parameters(self) -> dict[str, Prior | ScaledPrior]:
        """Each parameter but ``signal_sd``, with its default prior. All are positive."""
        return {}

    def sizes(self, points: Points) -> dict[str, int]:
        """The length of each parameter that is a vector."""
        return {}

    def value(self, values: Values, pairs: Pairs) -> Any:
        """The kernel matrix, less :attr:`constant`."""
        raise NotImplementedError

    def gradient(self, values: Values, pairs: Pairs, value: Floats) -> dict[str, Derivative]:
        """The derivative of ``value`` by the log of each parameter."""
        return {}

    def pymc(self, values: Values, points: Points, **dims: Any) -> Any:
        """The ``pm.gp.cov`` object that defines it, given ``input_dim`` and ``active_dims``."""
        raise NotImplementedError

    def terms(self) -> list[tuple[Basic, ...]]:
        return [(self,)]

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        options = {k: v for k, v in vars(self).items() if k != "priors" and v is not None}
        listed = ", ".join(f"{key}={value!r}" for key, value in (options | self.priors).items())
        return f"{type(self).__name__}({listed})"
