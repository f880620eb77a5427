import json

import pytest

from tests.support import small_document

ODD_NAME = "a/b <i>ü"


@pytest.fixture(scope="module")
def odd_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("odd") / "rules.json"
    counts = {"transform": "log2-cpm", "profile_genes": 100}
    path.write_text(json.dumps(small_document() | {"about": {"name": ODD_NAME}, "input": counts}))
    return path
