"""The choice of the method that represents one observed posterior, and its description."""

from typing import NamedTuple

from ..core.progress import ProgressReporter
from ..core.typing import Row
from ..posteriors import ClosedFormPosterior, FinitePosterior, ModelPosterior, PosteriorBatch
from ..posteriors.importance import ImportancePosterior
from ..posteriors.sampled import SampledPosterior, is_sampler_applicable
from .refinement import Estimates
from .sampling import complete_estimates
from .validation import create_batch_view


class Reference(NamedTuple):
    description: Row  # `settings["reference"]`
    notes: list[str]
    sampled_view: SampledPosterior | None  # if chains represent the posterior


def _get_method(posterior: ModelPosterior) -> str:
    if isinstance(posterior, FinitePosterior):
        return "enumeration"
    if isinstance(posterior, ClosedFormPosterior):
        return "closed-form"
    if posterior.dim == 1:
        return "quadrature"
    return "cubature" if posterior.has_tensors else "importance-sampling"


def _has_degenerate_weights(batch: PosteriorBatch) -> bool:
    view = None if batch.has_tensors else create_batch_view(batch)
    return isinstance(view, ImportancePosterior) and bool(view.is_degenerate[0])


def resolve_reference(
    posterior: ModelPosterior, estimates: Estimates, progress: ProgressReporter
) -> Reference:
    """Complete `estimates` by sampling where that is needed, and return the method used."""
    reference = Reference({"method": _get_method(posterior)}, [], None)
    if not (isinstance(posterior, PosteriorBatch) and is_sampler_applicable(posterior, 0)):
        return reference
    progress.start_stage("Sampling")
    view = SampledPosterior(posterior, 0)
    complete_estimates(view, estimates)
    # The densities and the predictions need the draws, even if no metric did.
    if not (view.has_chains or _has_degenerate_weights(posterior)):
        return reference
    description = view.chains.diagnostics.to_row()
    if view.chains.is_converged:
        return Reference(description, [], view)
    notes = [f"the sampler did not converge: {view.chains.diagnostics}"]
    return Reference(description, notes, None if posterior.has_tensors else view)
