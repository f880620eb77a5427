import json
import shutil
import subprocess

import pytest

from generules.service.web.app import create_app
from tests.support import cli, program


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
    assert "exists" in cli("sign", folder, "--key", key.with_suffix(""), "--new-key", expect=2).err
    assert "public key" in cli("sign", folder, "--key", key, expect=2).err
    assert (
        "not an unencrypted Ed25519 key"
        in cli("sign", folder, "--key", folder / "rules.json", expect=2).err
    )


def test_the_service_can_insist_on_a_signature(signed, model):
    folder, key = signed
    assert create_app(folder, key=key).test_client().get("/healthz").status_code == 200
    assert "Sign the model first" in cli("serve", model, "--key", key, expect=2).err
