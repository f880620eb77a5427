"""What each method says of a sample. One agrees only if it backs the leader and no other class."""

from dataclasses import dataclass
from typing import Self

from generules.rules.describing.wording import listed

_METHODS = {"fuzzy": "the fuzzy rules", "trunk": "the trunk", "damc": "DAMC-MC"}


@dataclass(frozen=True)
class Opinions:
    backed: dict[str, list[str]]  # by each method that has a clear answer; the primary one is first
    called: bool
    present: tuple[str, ...]  # the methods that the model has

    @classmethod
    def of(cls, backed: dict[str, list[str]], called: bool) -> Self:
        clear = {_METHODS[method]: names for method, names in backed.items() if names}
        return cls(clear, called, tuple(_METHODS[method] for method in backed))

    @property
    def answers(self) -> dict[str, str]:
        return {method: listed(names, "or") for method, names in self.backed.items()}

    @property
    def disagree(self) -> bool:
        return len({name for names in self.backed.values() for name in names}) > 1

    @property
    def by_method(self) -> str:
        answers = self.answers
        if self.disagree:
            backers = {a: [m for m in answers if answers[m] == a] for a in answers.values()}
            views = ", but ".join(f"{a} by {listed(who)}" for a, who in backers.items())
            return f"The methods disagree: {views}."
        if len(answers) < 2:
            return "No two methods gave a clear answer to compare."
        all_three = len(answers) == len(_METHODS)
        who = "All three methods" if all_three else listed([*answers]).replace("the", "The", 1)
        how = "agree" if self.called else "lean the same way, but that is not enough for a call"
        return f"{who} {how}." + " The third gave no clear answer." * (
            len(answers) < len(self.present)
        )

    def cross_check(self, leader: str, titles: dict[str, str]) -> str:
        """The same for a clinician, who need not know the methods by name."""
        views = []
        for method in self.present[1:]:
            names = self.backed.get(method, [])
            others = listed([titles.get(name, name) for name in names if name != leader])
            if others:
                views.append(f"points to {others}{' as well' * (leader in names)}")
            elif names:
                views.append("agrees" if self.called else "leans the same way")
            else:
                views.append("gives no clear answer")
        if len(views) == 1:
            return f"Another method serves as a cross-check, and {views[0]}."
        said = f"each {views[0]}" if views[0] == views[1] else "one {}, and one {}".format(*views)
        return f"Two other methods serve as a cross-check: {said}."
