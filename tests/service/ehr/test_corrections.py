"""A later result takes the place of the earlier one, in HL7 and on the card."""

import json

import hl7
import pandas as pd
import pytest
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message

from generules.rules.software import VERSION
from tests.service.ehr.conftest import HL7, IDS, cards, resources, written
from tests.support import ROOT, local_app

FIXED = IDS | {"correction": "Tubes were swapped"}


def rows(message):
    """The values and statuses of the OBX segments, by what a receiver replaces them by."""
    found = {}
    for segment in message.segments("OBX"):
        key = str(segment[3][0][0]), str(segment[4])
        found.setdefault(key, []).append((str(segment[5]), str(segment[11])))
    return found


def filed(client, *samples, issued=None, **options):
    found = resources(written(client, list(samples), **options).json, "Observation")
    return [own | {"issued": issued or own["issued"]} for own in found]


@pytest.mark.parametrize(
    ("subject", "of_orders", "valued", "empty"), [(IDS, "PPX", "P", "X"), (FIXED, "CCC", "C", "D")]
)
def test_an_hl7_result_covers_every_row_of_any_other(
    client, samples, subject, of_orders, valued, empty
):
    texts = [written(client, [own | {"subject": subject}], HL7).text for own in samples]
    for text in texts:
        assert parse_message(text, validation_level=VALIDATION_LEVEL.STRICT).validate()
        assert text.count("Tubes were swapped") == (subject is FIXED)
    messages = list(map(hl7.parse, texts))
    assert len({message["OBR.3"] for message in messages}) == 1
    assert "".join(message["OBR.25"] for message in messages) == of_orders
    called, unsure, rejected = map(rows, messages)
    assert called.keys() == unsure.keys() == rejected.keys()
    assert {status for row in called.values() for _, status in row} == {valued}
    assert called["reason", "1"] == [("none", valued)] != unsure["reason", "1"]
    assert unsure["class", "1"] == [("Indeterminate", valued)]
    assert unsure["probability", "1"] == rejected["class", "1"] == [("", empty)]


def test_the_card_shows_only_the_later_result_if_a_server_kept_both(client, samples):
    called, unsure = (own | {"subject": IDS | {"collected": "2024-03-09"}} for own in samples[:2])
    first = filed(client, called, issued="2025-01-01T10:00:00Z")
    # A correction may move the day of collection back, and may come within the same second.
    fixed = unsure | {"subject": FIXED | {"collected": "2024-03-01"}}
    for later in (filed(client, unsure), filed(client, fixed, issued="2025-01-01T10:00:00Z")):
        for found in (first + later, later + first):
            (card,) = cards(client, found)
            assert card["summary"].startswith("No call")
            assert "Not shown" not in card["detail"]


@pytest.mark.parametrize(
    ("first", "second"),
    [(IDS, IDS | {"order_id": "O-2"}), (IDS, IDS | {"specimen_id": "S-2"}), ({}, {})],
)
def test_the_card_keeps_another_order_specimen_or_well(client, samples, first, second):
    earlier, later = (
        samples[k] | {"id": "A01", "subject": ids | {"collected": "2024-03-09"}}
        for k, ids in enumerate((first, second))
    )
    found = filed(client, earlier, issued="2025-01-01T10:00:00Z") + filed(client, later)
    assert [card["summary"][:2] for card in cards(client, found)] == ["No", "A,"]


def test_a_measurement_with_fewer_of_the_genes_hides_none(client, samples):
    first = filed(client, samples[0], issued="2025-01-01T10:00:00Z")
    later = filed(client, samples[1])[-1]
    later["component"] = [part for part in later["component"] if "GENE0" not in str(part)]
    assert len(cards(client, [*first, later])) == 2


def test_what_an_earlier_release_filed_gets_its_card_until_it_is_corrected():
    released = ROOT / "tests/released"
    client = local_app(released / "format3-counts").test_client()
    saved = json.loads((released / "reports-format3/patient-7-000.fhir.json").read_text())
    old = [own | {"issued": "2025-01-01T10:00:00Z"} for own in resources(saved, "Observation")]
    assert cards(client, old, "counts")[0]["summary"].startswith("Type A (A), probability 96%")
    values = pd.read_csv(released / "format3-counts/samples.tsv", sep="\t", index_col=0)
    sample = {"id": "again", "values": values.iloc[:5, 0].to_dict(), "subject": FIXED}
    (card,) = cards(client, old + filed(client, sample, model="counts"), "counts")
    assert card["summary"].startswith("No call")
    assert "Not shown" not in card["detail"]


def test_every_message_and_card_has_the_version(client, samples):
    (device,) = resources(written(client, samples).json, "Device")
    assert device["version"][0]["value"] == VERSION
    assert hl7.parse(written(client, samples[:1], HL7).text)["SFT.2"] == VERSION
    assert VERSION in cards(client, filed(client, samples[0]))[0]["source"]["label"]
