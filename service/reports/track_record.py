"""How often results like one sample's were right: in other cohorts, and then in validation."""

from generules.rules.describing import wording
from generules.rules.describing.figures import source
from generules.rules.format.validation import HIGH_PROBABILITY, Validation
from generules.rules.model import Model
from generules.rules.result import Result

FEWEST_ALIKE = 10  # With fewer validation calls at a similar probability, all of the class's count.
MOST_COHORTS = 3  # The largest are shown, so that the first page stays one page.


def track_record(model: Model, result: Result) -> str:
    shown, more = model.other_cohorts[:MOST_COHORTS], len(model.other_cohorts) - MOST_COHORTS
    sentences = [_of_result(own, model, result) for own in shown]
    sentences += [f"The model’s review has {wording.counted(more, 'smaller cohort')}."] * (more > 0)
    sentences += [_of_result(model.validation, model, result)] if model.validation else []
    none = "No validation figures apply to such a result, so it has no track record."
    return " ".join(filter(None, sentences)) or none


def _of_result(figures: Validation, model: Model, result: Result) -> str:
    where, call = source(figures), result.call
    if figures.candidates_right and result.candidates and not figures.truth:
        held = wording.proportion(figures.candidates_right)
        return f"{where}, such a short list held the true class in {held}."
    if call is None or call not in figures.classes:
        return ""
    own, name = figures.classes[call], model.rules.file.full_name(call)
    if not own.calls:
        return f"{where}, no sample was called {name}, so such a call has no track record there."
    if figures.truth:
        agreed = wording.proportion(own.calls)
        return f"{where}, calls of {name} agreed with the parent model in {agreed}."
    if own.in_population and own.in_population.calls:
        return (
            f"{where}, calls of {name} were right in {own.calls.count} of {own.calls.of}, which at "
            f"the assumed prevalence would be {wording.share(own.in_population.calls)}."
        )
    high = (result.probability or 0) >= HIGH_PROBABILITY
    alike, band = (own.high_calls, "at least") if high else (own.moderate_calls, "less than")
    if alike and alike.of >= FEWEST_ALIKE:
        scope = f"calls of {name} with a probability of {band} {HIGH_PROBABILITY:.0%}"
        return f"{where}, {scope} were right in {wording.proportion(alike)}."
    return f"{where}, calls of {name} were right in {wording.proportion(own.calls)}."
