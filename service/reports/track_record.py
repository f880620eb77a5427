"""How often results like a sample's were right on samples that the model had not learned from."""

from generules.rules.format.validation import HIGH_PROBABILITY, Validation
from generules.rules.model import Model
from generules.rules.result import Result
from generules.rules.text import wording
from generules.rules.text.metrics import UNTRIED, fitting_its_use, source

FEWEST_ALIKE = 10  # With fewer calls at a similar probability, all calls of the class are counted.
MOST_COHORTS = 3  # The largest are shown, so that the first page stays one page.


def track_record(model: Model, result: Result) -> str:
    shown, more = model.other_cohorts[:MOST_COHORTS], len(model.other_cohorts) - MOST_COHORTS
    sentences = [_of_result(metrics, model, result) for metrics in shown]
    if more > 0:
        sentences.append(f"The model’s review has {wording.counted(more, 'smaller cohort')}.")
    if own := fitting_its_use(model.validation, model.rules.file):
        sentences.append(_of_result(own, model, result))
    elif model.rules.engine.transform.portable and not shown:
        return UNTRIED
    none = "No validation applies to such a result, so it has no track record."
    return " ".join(filter(None, sentences)) or none


def _of_result(metrics: Validation, model: Model, result: Result) -> str:
    where, call = source(metrics), result.call
    if metrics.candidates_right and result.candidates and not metrics.truth:
        held = wording.proportion(metrics.candidates_right)
        return f"{where}, such a short list held the true class in {held}."
    if call is None or call not in metrics.classes:
        return ""
    of_class, name = metrics.classes[call], model.rules.file.full_name(call)
    if not of_class.calls:
        return f"{where}, no sample was called {name}, so such a call has no track record there."
    if metrics.truth:
        agreed = wording.proportion(of_class.calls)
        return f"{where}, calls of {name} agreed with the parent model in {agreed}."
    if of_class.in_population and of_class.in_population.calls:
        return (
            f"{where}, calls of {name} were right in {of_class.calls.count} of "
            f"{of_class.calls.of}, which at the assumed prevalence would be "
            f"{wording.share(of_class.in_population.calls)}."
        )
    high = (result.probability or 0) >= HIGH_PROBABILITY
    alike, band = (
        (of_class.high_calls, "at least") if high else (of_class.moderate_calls, "less than")
    )
    if alike and alike.of >= FEWEST_ALIKE:
        scope = f"calls of {name} with a probability of {band} {HIGH_PROBABILITY:.0%}"
        return f"{where}, {scope} were right in {wording.proportion(alike)}."
    return f"{where}, calls of {name} were right in {wording.proportion(of_class.calls)}."
