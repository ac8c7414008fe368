"""A GP of many samples whose variance comes from some of them."""

from functools import cached_property

from bayescal.core.inputs import Inputs
from bayescal.core.records import stored
from bayescal.core.spectra import Floats
from bayescal.gp.prediction import Posterior
from bayescal.gp.process import GaussianProcess


@stored("gp_guided", "some")
class GuidedPosterior(Posterior):
    """A mean costs n for each spectrum, but a variance n². The ensemble needs the variance only as
    a guide to how unusual a spectrum is, and the same GP on ``some`` samples gives that.
    """

    def __init__(self, process: GaussianProcess, theta: Floats, some: GaussianProcess) -> None:
        super().__init__(process, theta[None])
        self.some = some

    @cached_property
    def guide(self) -> Posterior:
        return Posterior.of(self.some, self.theta)

    def moments(self, inputs: Inputs) -> tuple[Floats, Floats]:
        return self.mean(inputs), self.guide.moments(inputs)[1]
