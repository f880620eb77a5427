"""Which results share a number, and so replace each other."""

import hl7
import pytest

from tests.service.ehr.conftest import HL7, IDS, written
from tests.support import local_app, saved, small_document, small_sample


def numbers(client, samples, **options):
    text = written(client, samples, HL7, **options).text
    return [hl7.parse(message)["OBR.3"] for message in hl7.split_file(text)]


def test_a_specimen_that_is_measured_again_keeps_its_number(client, samples):
    details = {"patient_name": "Roe, Jo", "collected": "2024-03-09", "correction": "Run again"}
    again = samples[1] | {"subject": IDS | details}
    assert numbers(client, [samples[0] | {"subject": IDS}]) == numbers(client, [again])


@pytest.mark.parametrize("key", IDS)
def test_another_patient_specimen_or_order_has_another_number(client, samples, key):
    first, second = (samples[0] | {"subject": ids} for ids in (IDS, IDS | {key: "other"}))
    assert numbers(client, [first]) != numbers(client, [second])


@pytest.mark.parametrize(
    "subject",
    [
        None,
        {"patient_id": "P-1", "order_id": "O-1"},
        {"patient_name": "Roe, Jo", "specimen_id": "S-1", "order_id": "O-1"},
    ],
)
def test_without_both_ids_a_well_replaces_only_its_own_measurement(client, samples, subject):
    first, second = (own | {"id": "A01", "subject": subject} for own in samples[:2])
    assert numbers(client, [first]) == numbers(client, [first]) != numbers(client, [second])


@pytest.mark.parametrize("names", [("block 1", "block 2"), ("A01", "A01")])
def test_two_samples_of_a_specimen_in_one_run_both_stand(client, samples, names):
    blocks = [samples[k] | {"id": name, "subject": IDS} for k, name in enumerate(names)]
    first, second = numbers(client, blocks)
    assert first != second
    assert numbers(client, blocks[::-1]) == [second, first]


def test_two_models_of_one_name_have_their_own_numbers():
    sample = {"id": "s", "values": small_sample().iloc[0].to_dict(), "subject": IDS}
    found = set()
    for use in ("One", "Another"):
        model = saved(small_document() | {"about": {"name": "small", "intended_use": use}})
        found.update(numbers(local_app(model).test_client(), [sample], model="small"))
    assert len(found) == 2
