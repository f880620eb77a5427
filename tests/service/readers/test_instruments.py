"""qPCR exports and nCounter files, from their wells to a model's result."""

import json

import numpy as np
import pandas as pd
import pytest

from generules.learn import train
from tests.support import HOUSEKEEPERS, as_measured, cli, inspected, shared, synthetic

POSITIVES = {"POS_A(128)": 25600, "POS_B(32)": 6400, "POS_C(8)": 1600, "POS_D(2)": 400}
CONTROLS = POSITIVES | {"POS_E(0.5)": 100, "NEG_A(0)": 8, "NEG_B(0)": 12}


def frame(path):
    return inspected(path)["preview"]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("files/nanostring/example.RCC", (1, 340)),
        ("files/nanostring/20140604_C1-unstim_C1-unstim_01.RCC", (1, 18)),
        ("files/qpcr/appbio_quantstudio_example06.txt", (2, 2)),
        ("files/qpcr/appbio_quantstudio_example08.xlsx", (6, 7)),
        ("files/qpcr/CFX_sample.txt", (47, 3)),
        ("files/qpcr/BioMark_sample.csv", (5, 4)),
    ],
)
def test_real_files(name, shape):
    file = inspected(shared(name))
    assert (len(file["samples"]), file["genes"]) == shape


def test_replicates_are_averaged_from_their_own_wells():
    found = frame(shared("files/qpcr/appbio_quantstudio_example06.txt"))
    assert found.loc["Lung", "TGF-B"] == pytest.approx(30.149, abs=5e-4)


def test_a_long_preamble_does_not_hide_the_separator_of_a_few_wells(tmp_path):
    lines = ["* Block Type = Fast", *(f"* Setting {k} = on" for k in range(30)), "[Results]"]
    lines += ["Well\tSample Name\tTarget Name\tCT", "1\tLung\tESR1\t30.5", "2\tLung\tACTB\t20"]
    (tmp_path / "run.txt").write_text("\n".join(lines))
    assert frame(tmp_path / "run.txt").loc["Lung"].to_dict() == {"ESR1": 30.5, "ACTB": 20}


def test_a_biomark_export_needs_no_chambers_but_its_own_order(tmp_path):
    path, rows = tmp_path / "chip.csv", "s1,Unknown,1,ESR1,Test,30.5,Pass\n"
    path.write_text("Name,Type,rConc,Name,Type,Value,Call\n" + rows)
    assert frame(path).to_dict() == {"ESR1": {"s1": 30.5}}
    path.write_text("Name,Type,Name,rConc,Type,Value,Call\n" + rows)
    assert "columns were moved" in cli("inspect", path, expect=2).err


@pytest.fixture(scope="module")
def assay(tmp_path_factory):
    """For each of the two transforms, a model's folder and a sample of class A."""
    found = {}
    for transform in ("delta-ct", "log2-housekeeping"):
        (values, labels), folder = synthetic(), tmp_path_factory.mktemp("assay")
        values, options = as_measured(values, transform)
        train(values, labels, no_validate=True, **options).save(folder)
        found[transform] = folder, as_measured(synthetic(seed=1, shift=3)[0], transform)[0].iloc[0]
    return found


def plate(path, cycles, extra=()):
    wells = [("S1", gene, "UNKNOWN", ct + d) for gene, ct in cycles.items() for d in (-0.1, 0.1)]
    rows = pd.DataFrame([*wells, *extra], columns=["Sample Name", "Target Name", "Task", "CT"])
    path.write_text("* Block Type = 384\n\n[Results]\n" + rows.rename_axis("Well").to_csv(sep="\t"))
    return path


def lane(path, counts, counted=550, density=0.8, controls=CONTROLS):
    kinds = {"POS": "Positive", "NEG": "Negative"}
    probes = [f"{kinds[name[:3]]},{name},ERCC,{n}" for name, n in controls.items()] + [
        f"{'Housekeeping' if gene in HOUSEKEEPERS else 'Endogenous'},{gene},NM_1,{n:.0f}"
        for gene, n in counts.items()
    ]
    sections = {
        "Header": ["FileVersion,1.7"],
        "Sample_Attributes": ["ID,S1"],
        "Lane_Attributes": [
            f"ID,3\nFovCount,555\nFovCounted,{counted}\nBindingDensity,{density}",
        ],
        "Code_Summary": ["CodeClass,Name,Accession,Count", *probes],
    }
    path.write_text("".join("\n".join([f"<{k}>", *v, f"</{k}>\n\n"]) for k, v in sections.items()))
    return path


def outcome(model, path):
    done = cli("predict", model, path, "--json")
    (result,) = json.loads(done.out)["results"]
    return result["call"] or " ".join(reason["code"] for reason in result["reasons"]), done.err


@pytest.mark.parametrize(
    ("well", "wanted"),
    [
        (("", "GENE148", "NTC", "Undetermined"), "A"),
        (("", "GENE148", "NTC", 31.5), "no_template_signal"),
        (("H2O", "GENE148", "UNKNOWN", 31.5), "no_template_signal"),
        (("S1", "GENE148", "UNKNOWN", "NA"), "A"),
        (("S9", "GENE148", "STANDARD", 12), "A"),
    ],
)
def test_control_and_failed_wells(assay, tmp_path, well, wanted):
    model, cycles = assay["delta-ct"]
    assert outcome(model, plate(tmp_path / "run.txt", cycles, [well]))[0] == wanted


def test_an_undetected_target_is_low_and_a_failed_one_is_missing(tmp_path):
    wells = [("S1", "OFF", "UNKNOWN", "Undetermined"), ("S1", "LOST", "UNKNOWN", "NA")]
    found = frame(plate(tmp_path / "run.txt", {"ON": 25}, wells))
    np.testing.assert_equal(found.loc["S1"].to_numpy(), [25, 40, np.nan])


def test_replicates_that_disagree_are_named_on_the_report(assay, tmp_path):
    model, cycles = assay["delta-ct"]
    run = plate(tmp_path / "run.txt", cycles, [("S1", "GENE0", "UNKNOWN", cycles["GENE0"] + 1.5)])
    assert "'GENE0' disagree" in outcome(model, run)[1]
    cli("report", model, run, "--out", tmp_path)
    page = (tmp_path / "S1.html").read_text()
    assert "disagree" in page
    assert f"{cycles['GENE0'] + 0.5:.1f}" in page


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"counted": 300}, "fields were counted"),
        ({"density": 2.6}, "binding density"),
        ({"controls": CONTROLS | {"POS_B(32)": 90}}, "positive controls' R²"),
        ({"controls": CONTROLS | {"NEG_A(0)": 200}}, "not above the background"),
    ],
)
def test_each_of_the_makers_checks_rejects_a_lane(assay, tmp_path, fault, cause):
    model, counts = assay["log2-housekeeping"]
    assert outcome(model, lane(tmp_path / "a.RCC", counts))[0] == "A"
    reason, said = outcome(model, lane(tmp_path / "a.RCC", counts, **fault))
    assert reason == "failed_run_controls"
    assert cause in said


def test_one_instruments_file_is_rejected_by_the_others_model(assay, tmp_path):
    (ct_model, cycles), (count_model, counts) = assay.values()
    run, rcc = plate(tmp_path / "run.txt", cycles), lane(tmp_path / "a.RCC", counts)
    for model, file, held in ((ct_model, rcc, "counts"), (count_model, run, "Ct")):
        reason, said = outcome(model, file)
        assert reason == "wrong_units"
        assert f"the file holds {held}," in said


def plexset(path, samples, positive=12000):
    """A lane of two sets. The second's probes are eight times as efficient for B's markers."""
    lines = ["<Header>", "</Header>", "<Lane_Attributes>", "FovCount,555", "FovCounted,550"]
    lines += ["BindingDensity,1.1", "</Lane_Attributes>", "<Code_Summary>"]
    lines += ["CodeClass,Name,Accession,Count", "Positive,POS_1,x,12000"]
    lines += [f"Positive,POS_2,x,{positive}", "Negative,NEG_1,x,2", "Negative,NEG_2,x,4"]
    for k, sample in enumerate(samples, start=1):
        efficiency = np.r_[[8.0 ** (1.5 - k)] * 4, [8.0 ** (k - 1.5)] * 4, np.ones(len(sample) - 8)]
        lines += [f"Endogenous{k}s,{gene},x,{n:.0f}" for gene, n in (sample * efficiency).items()]
    path.write_text("\n".join([*lines, "</Code_Summary>"]))
    return path


def test_plexset_is_calibrated_by_its_reference_lane(assay, tmp_path):
    model, counts = assay["log2-housekeeping"]
    pool = pd.Series(1000, counts.index)
    run = plexset(tmp_path / "a.RCC", [counts] * 2), plexset(tmp_path / "ref.RCC", [pool] * 2)
    assert "--reference-lane: 'a', 'ref'" in cli("predict", model, *run, expect=2).err
    assert "PlexSet" in cli("predict", model, run[0], expect=2).err
    arguments = "predict", model, *run, "--reference-lane", "ref.RCC"
    assert cli(*arguments).table["call"].to_dict() == {"a set 1": "A", "a set 2": "A"}
    read = inspected(*run, "--reference-lane", "ref")["preview"]
    np.testing.assert_allclose(read, [counts[:5]] * 2, rtol=0.01)

    plexset(run[1], [pool.mask(pool.index == "GENE0", 2)] * 2, positive=3)
    assert cli(*arguments).table["reasons"].iloc[1].startswith("failed_run_controls")
    assert inspected(*run, "--reference-lane", "ref")["preview"]["GENE0"].isna().all()


def test_a_file_that_was_cut_short_is_refused(assay, tmp_path):
    model, counts = assay["log2-housekeeping"]
    path = lane(tmp_path / "a.RCC", counts)
    path.write_text(path.read_text()[:-400])
    assert "cut short" in cli("predict", model, path, expect=2).err


def test_a_ct_file_is_rejected_by_a_model_of_other_units(assay, tmp_path):
    """Its values would pass every other check."""
    cycles = assay["delta-ct"][1]
    values, labels = synthetic()
    with pytest.warns(UserWarning, match="look like Ct"):
        train(35 - values, labels, transform="none", no_validate=True).save(tmp_path / "m")
    (result,) = json.loads(
        cli("predict", tmp_path / "m", plate(tmp_path / "run.txt", cycles), "--json").out
    )["results"]
    assert (result["status"], result["reasons"][0]["code"]) == ("rejected", "wrong_units")
