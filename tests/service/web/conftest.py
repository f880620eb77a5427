import json

import pytest

from tests.support import small_document

ODD_NAME = "a/b <i>ü"
CLASSIFY, REPORT = "/api/v1/models/tumours/classify", "/api/v1/models/tumours/report"


@pytest.fixture(scope="module")
def odd_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("odd") / "rules.json"
    counts = {"transform": "log2-cpm", "profile_genes": 100}
    path.write_text(json.dumps(small_document() | {"about": {"name": ODD_NAME}, "input": counts}))
    return path


@pytest.fixture
def body(unseen):
    return {
        "samples": [{"id": name, "values": row.to_dict()} for name, row in unseen[0].iterrows()]
    }
