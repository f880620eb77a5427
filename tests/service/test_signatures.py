import json
import shutil
import subprocess

import pytest
from joserfc.jwk import OKPKey

from generules.rules import RuleSet
from tests.support import ROOT, cli, local_app, program, synthetic, write_cohort


@pytest.fixture
def signed(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    cli("sign", folder, "--key", tmp_path / "key", "--new-key")
    return folder, tmp_path / "key.pub"


def test_reindenting_keeps_a_signature_and_one_digit_breaks_it(signed):
    folder, key = signed
    document = json.loads((folder / "rules.json").read_text())
    (folder / "rules.json").write_text(json.dumps(document, indent=7, sort_keys=True))
    assert "is valid" in cli("verify", folder, "--key", key).out
    document["fuzzy_rules"][0]["weight"] += 0.1
    (folder / "rules.json").write_text(json.dumps(document))
    assert "not valid" in cli("verify", folder / "rules.json", "--key", key, expect=2).err


def test_a_key_from_openssl_signs_and_another_does_not_verify(signed, tmp_path):
    folder, key = signed
    other = tmp_path / "other.pem"
    subprocess.run(
        [program("openssl"), "genpkey", "-algorithm", "ed25519", "-out", other], check=True
    )
    cli("sign", folder, "--key", other)
    cli("verify", folder, "--key", other)
    cli("verify", folder, "--key", key, expect=2)


def test_keys_are_private_and_never_overwritten(signed):
    folder, key = signed
    assert key.with_suffix("").stat().st_mode & 0o077 == 0
    before = key.with_suffix("").read_bytes()
    assert "exists" in cli("sign", folder, "--key", key.with_suffix(""), "--new-key", expect=2).err
    assert key.with_suffix("").read_bytes() == before


def test_only_a_private_key_signs(signed):
    folder, key = signed
    assert "public key" in cli("sign", folder, "--key", key, expect=2).err
    assert (
        "not an unencrypted Ed25519 key"
        in cli("sign", folder, "--key", folder / "rules.json", expect=2).err
    )


def test_the_service_can_insist_on_a_signature(signed, model):
    folder, key = signed
    assert local_app(folder, key=key).test_client().get("/healthz").status_code == 200
    assert "Sign the model first" in cli("serve", model, "--key", key, expect=2).err


@pytest.mark.parametrize("name", ["validation.json", "damc.json"])
def test_a_signature_covers_the_whole_model(signed, name):
    folder, key = signed
    document = json.loads((folder / name).read_text())
    (folder / name).write_text(json.dumps(document, indent=3))
    cli("verify", folder, "--key", key)
    change = {"samples": 900} if "samples" in document else {"labels": document["labels"][::-1]}
    (folder / name).write_text(json.dumps(document | change))
    for command in ("verify", "serve"):
        assert f"'{name}' was changed" in cli(command, folder, "--key", key, expect=2).err


def shown(folder, key):
    return local_app(folder, key=key).test_client().get("/example").text


def test_under_a_key_an_added_file_is_not_shown_and_a_lost_one_is_named(signed, tmp_path):
    folder, key = signed
    cohort = write_cohort(tmp_path, *synthetic("ABC", per_class=4, seed=4))
    assert (
        "Sign it again"
        in cli("validate", *cohort, "--model", folder, "--save-as", "later-cohort").err
    )
    assert "later-cohort.json" in cli("verify", folder, "--key", key).err
    assert "later-cohort" not in shown(folder, key)
    cli("sign", folder, "--key", key.with_suffix(""))
    assert "“later-cohort”" in shown(folder, key)
    (folder / "evidence/later-cohort.json").unlink()
    assert "signed with the model are absent" in shown(folder, key)


def test_a_released_signature_verifies_and_its_figures_are_unsigned(signed):
    folder = ROOT / "tests/released/format1-log2"
    assert "unsigned" in cli("verify", folder, "--key", folder / "key.pub").err
    assert "are unsigned" in shown(folder, folder / "key.pub")
    assert "are unsigned" not in shown(*signed)


def test_a_jwk_for_eddsa(signed, tmp_path):
    key = OKPKey.generate_key("Ed25519")
    for name, private in {"sign": True, "verify": False}.items():
        jwk = key.as_dict(private=private) | {"alg": "EdDSA", "use": "sig"}
        (tmp_path / name).write_text(json.dumps(jwk))
        assert (
            RuleSet.load(signed[0]).fingerprint
            in cli(name, signed[0], "--key", tmp_path / name).out
        )
