"""The registered names and their descriptions, for `bvmbench list` and shell completion."""

import textwrap

from ..approximations import APPROXIMATIONS
from ..approximations.skewed_base import SkewedBuilder
from ..claims import CLAIMS
from ..core.typing import Row
from ..core.values import format_value
from ..generators.named_distributions import TRUTHS
from ..metrics import METRICS
from ..models import MODELS
from ..priors.families import PRIOR_FAMILIES, format_signature
from ..results.serialization import FORMAT_VERSION


def build_sections() -> dict[str, dict[str, str]]:
    """Return the descriptions in each registry, sorted by name rather than by import order."""
    sections = {
        "models": {
            name: f"{model.description} [theta0 {format_value(model.default_theta0)}, "
            f"prior {model.default_prior}]"
            for name, model in MODELS.items()
        },
        "priors": {
            name: format_signature(name, entry.arguments) for name, entry in PRIOR_FAMILIES.items()
        }
        | {"dirichlet": "dirichlet(a), for multinomial"},
        "truths": {name: format_signature(name, entry.arguments) for name, entry in TRUTHS.items()},
        "approximations": {name: entry.description for name, entry in APPROXIMATIONS.items()}
        | {"skew-symmetric(BASE)": SkewedBuilder.__doc__ or ""},
        "metrics": {name: metric.description for name, metric in METRICS.items()},
        "claims": {name: claim.statement for name, claim in CLAIMS.items()},
    }
    return {title: dict(sorted(entries.items())) for title, entries in sections.items()}


class Catalog:
    """The output of `bvmbench list`."""

    def to_dict(self) -> Row:
        return {"format": FORMAT_VERSION, **build_sections()}

    def __repr__(self) -> str:
        lines = []
        for title, entries in build_sections().items():
            lines += ["", title.capitalize()]
            for name, text in entries.items():
                label = f"  {name:20} "
                lines += textwrap.wrap(text, 100, initial_indent=label, subsequent_indent=" " * 23)
        return "\n".join(lines[1:])
