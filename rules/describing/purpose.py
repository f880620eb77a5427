"""Where a model came from, and the operating point that it was set to, in words."""

import math
from collections import defaultdict

from generules.rules.describing import wording
from generules.rules.format.schema import RuleFile


def origin_and_aim(file: RuleFile) -> list[str]:
    """What any reader of its results should know. A plainly trained model has none of it."""
    about, lines = file.about, []
    if parent := about.parent:
        lines.append(
            f"This model was bridged from {parent.name} ({parent.fingerprint[:8]}) on "
            f"{wording.counted(parent.bridging_samples, 'sample')}."
        )
    if declined := file.checks.declined:
        lines.append(f"It never calls {wording.listed(list(map(file.full_name, declined)), 'or')}.")
    if least := file.checks.min_tumour_content:
        lines.append(f"It needs a tumour content of at least {least:g}%.")
    if about.prevalence:
        lines.append(f"The probabilities assume that, of those tested, {prevalence(file)}.")
    for name, share in (about.sensitivity or {}).items():
        lines.append(
            f"It is set to call at most {exactly(1 - share)} of {file.full_name(name)} as another "
            "class."
        )
    return lines


def prevalence(file: RuleFile) -> str:
    alike = defaultdict(list)
    for name, share in (file.about.prevalence or {}).items():
        alike[share].append(file.full_name(name))
    return wording.listed(
        [
            f"{exactly(share)} {'each ' * (len(names) > 1)}are "
            + (
                wording.listed(names)
                if len(names) < 4 or len(alike) < 2
                else f"of {len(names)} other classes"
            )
            for share, names in sorted(alike.items(), key=lambda item: (len(item[1]), item[0]))
        ]
    )


def thresholds(file: RuleFile) -> str:
    """The probability that a call needs."""
    own = file.decision.class_min_probability or {}
    others = [f"{exactly(p, 4)} for {name}" for name, p in own.items()]
    return exactly(file.decision.min_probability, 6) + f" ({wording.listed(others)})" * bool(own)


def lost_genes(file: RuleFile) -> list[str]:
    """For a bridged model."""
    if not file.about.parent:
        return []
    causes = defaultdict(list)
    for gene, cause in file.about.parent.lost_genes.items():
        causes[cause].append(gene)
    return [
        f"Not carried over, each because {cause}: {', '.join(genes)}."
        for cause, genes in causes.items()
    ] or ["Every gene was carried over."]


def exactly(share: float, digits: int = 3) -> str:
    return f"{wording.number(float(f'{100 * share:.{digits}g}'))}%"


def plain_lead(file: RuleFile) -> str:
    """The lead over a single rival that a call needs, if that is the same for every class."""
    decision = file.decision
    share = (decision.min_probability - decision.doubt / len(file.classes)) / (1 - decision.doubt)
    if decision.class_min_probability or not decision.scale or share >= 1:
        return ""
    return f"{math.ceil(10 * math.log(share / (1 - share)) / decision.scale) / 10:g}"
