"""What the cross-checks say of a call. One agrees only if it backs that class and no other."""

from collections.abc import Callable, Mapping

from generules.rules.describing.wording import listed

METHODS = {"fuzzy": "the fuzzy rules", "trunk": "the trunk", "damc": "DAMC-MC"}

Backed = Mapping[str, list[str]]  # the classes, by method; the one that makes the call is first


def cross_check(backed: Backed, call: str, title: Callable[[str], str]) -> str:
    """For a clinician, who need not know the methods by name."""
    _, *others = backed.values()
    views = [
        "agrees"
        if names == [call]
        else "gives no clear answer"
        if not names or call in names
        else f"points to {listed(list(map(title, names)), 'or')}"
        for names in others
    ]
    if len(views) == 1:
        said = f"Another method serves as a cross-check, and {views[0]}."
    else:
        both = f"each {views[0]}" if views[0] == views[1] else "one {}, and one {}".format(*views)
        said = f"Two other methods serve as a cross-check: {both}."
    blind = " Agreement does not rule out another kind of tumour, since all know the same classes."
    return said + blind * ("agrees" in views)


def answers(backed: Backed) -> dict[str, str]:
    """By each method's name, for the laboratory."""
    return {METHODS[key]: listed(names, "or") or "no answer" for key, names in backed.items()}
