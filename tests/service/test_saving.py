"""What people have added to a model is not lost, and nothing is open or unsigned by default."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from joserfc.jwk import KeySet, OKPKey

from generules.learn import train
from generules.rules import RuleSet
from generules.service.web.app import create_app
from tests.support import cli, synthetic, write_cohort


@pytest.mark.parametrize("why", ["is signed", "was edited", "has saved evidence"])
@pytest.mark.parametrize("command", ["train", "bridge", "panel"])
def test_a_model_that_people_added_to_is_replaced_only_on_request(
    model, unseen, tmp_path, why, command
):
    folder = shutil.copytree(model, tmp_path / "out/10")
    if why == "is signed":
        cli("sign", folder, "--key", tmp_path / "key", "--new-key")
    elif why == "was edited":
        (folder / "rules.json").write_text(
            (model / "rules.json").read_text().replace("Biopsy", "b")
        )
    else:
        cli("validate", *write_cohort(tmp_path, *unseen), "--model", folder, "--save-as", "ours")
    before, cohort = (
        RuleSet.load(folder).fingerprint,
        write_cohort(tmp_path, *synthetic("ABC", 6, 30)),
    )
    arguments = {
        "train": ["train", *cohort, "--out", folder, "--no-validate"],
        "bridge": ["bridge", model, *cohort, "--out", folder, "--no-validate"],
        "panel": ["panel", *cohort, "--out", folder.parent, "--sizes=10"],
    }[command]
    assert why in cli(*arguments, expect=2).err
    assert RuleSet.load(folder).fingerprint == before
    if command != "panel" or why == "is signed":
        cli(*arguments, "--replace")
        assert RuleSet.load(folder).fingerprint != before
        assert not [*folder.glob("*.sig"), *folder.glob("evidence/*")]


def test_saved_evidence_is_replaced_only_on_request(model, unseen, tmp_path):
    folder = shutil.copytree(model, tmp_path / "m")
    command = "validate", *write_cohort(tmp_path, *unseen), "--model", folder, "--save-as", "ours"
    cli(*command)
    assert "named 'ours' already" in cli(*command, expect=2).err
    cli(*command, "--replace")


def test_saves_at_once_leave_one_whole_model(tmp_path, unseen_file):
    models = [train(*synthetic(), no_validate=True, seed=seed) for seed in (0, 1)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda own: own.save(tmp_path, replace=True), models * 5))
    assert RuleSet.load(tmp_path).fingerprint in [model.rules.fingerprint for model in models]
    assert cli("predict", tmp_path, unseen_file).table["damc"].any()  # of the same training run


def test_an_app_without_a_token_is_refused_unless_it_is_told_to_be_open(model):
    with pytest.raises(ValueError, match="GENERULES_TOKEN"):
        create_app(model)
    assert create_app(model, allow_open=True).test_client().get("/").status_code == 200


@pytest.mark.parametrize("command", ["predict", "report", "review", "export"])
def test_with_a_key_only_a_signed_model_is_used(model, unseen_file, tmp_path, command):
    folder, key = shutil.copytree(model, tmp_path / "m"), tmp_path / "key"
    cli("sign", folder, "--key", key, "--new-key")
    rest = {"review": [], "export": ["--to=sql"]}.get(command, [unseen_file])
    arguments = command, folder, *rest, "--out", tmp_path / "out", "--key", f"{key}.pub"
    cli(*arguments)
    (folder / "rules.json").write_text((model / "rules.json").read_text().replace("Biopsy", "b"))
    assert "signature is not valid" in cli(*arguments, expect=2).err


def key_files():
    key = OKPKey.generate_key("Ed25519")
    return [
        *(
            write(private=private)
            for write in (key.as_pem, key.as_der)
            for private in (True, False)
        ),
        b"\xef\xbb\xbf" + key.as_pem(private=True),
        json.dumps(key.as_dict(private=True), indent=1).encode(),
        json.dumps(KeySet([key]).as_dict(private=False)).encode(),
    ]


@pytest.mark.parametrize("command", ["predict", "review", "export", "report"])
def test_no_output_replaces_a_key(model, unseen_file, tmp_path, command):
    key = tmp_path / "index.html"
    (tmp_path / "link").symlink_to(key)
    rest = {"review": [], "export": ["--to=sql"]}.get(command, [unseen_file])
    for content in key_files():
        key.write_bytes(content)
        for out in [tmp_path] if command == "report" else [key, tmp_path / "link"]:
            assert "holds a key" in cli(command, model, *rest, "--out", out, expect=2).err
        assert key.read_bytes() == content
    key.write_text("An earlier output, which mentions a PUBLIC KEY.")
    cli(command, model, *rest, "--out", out)
    assert "An earlier output" not in key.read_text()
