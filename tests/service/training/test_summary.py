"""What `train` prints when it is done."""

import json
import shlex

from tests.support import cli, rule_file


def test_train_gives_a_line_to_each_class_and_the_validations_headline(model):
    lines = (model.parent / "printed.txt").read_text().splitlines()
    assert len(lines) <= 12
    first = [rule for rule in rule_file(model)["fuzzy_rules"] if "against" not in rule]
    for name, line in zip("ABC", lines[2:5], strict=True):
        markers = [rule["if"][0]["gene"] for rule in first if rule["then"] == name]
        assert line.split(maxsplit=1) == [name, ", ".join(markers)]
    called = json.loads((model / "validation.json").read_text())["called"]["count"]
    assert f"it called {called} of 60 samples" in " ".join(lines)


def test_train_ends_with_the_command_that_writes_the_review(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli(*shlex.split((model.parent / "printed.txt").read_text().splitlines()[-1])[1:])
    assert "Review of the model tumours" in (tmp_path / "review.html").read_text()
