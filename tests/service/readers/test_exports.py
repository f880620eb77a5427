"""Other programs' exports, written here in the layouts that their manuals give."""

import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.service.readers.cohort import GENES, NEW, ONE, assert_same, read, text_of

RNG = np.random.default_rng(0)
N = len(GENES)
LENGTH = RNG.integers(400, 9000, N)
# What stands beside a measurement, from its values.
COMPANIONS = {
    "error": lambda x, rng: (x * rng.uniform(0.03, 0.2, len(x))).round(3),
    "low": lambda x, rng: (x * rng.uniform(0.7, 0.9, len(x))).round(2),
    "high": lambda x, rng: (x * 1.2).round(2),
    "p": lambda x, rng: rng.random(len(x)).round(4),
    "flag": lambda x, rng: rng.integers(0, 2, len(x)),
    "beads": lambda x, rng: rng.integers(15, 60, len(x)),
    "background": lambda x, rng: rng.normal(45, 4, len(x)).round(1),
    "zero": lambda x, rng: np.zeros(len(x), int),
}


def beside(kind, values=ONE):
    return COMPANIONS[kind](np.asarray(values), RNG)


def one(columns, above=""):
    return above + text_of(pd.DataFrame(columns).reset_index(drop=True), index=False)


def each(measures, ids="gene"):
    """`measures` maps a heading's pattern to a kind of companion, or to None for the values."""
    columns = {
        pattern.format(name): values if kind is None else beside(kind, values)
        for name, values in NEW.iterrows()
        for pattern, kind in measures.items()
    }
    return text_of(pd.DataFrame(columns, pd.Index(GENES, name=ids)))


def long(sample="sample", gene="gene", value="value", **more):
    table = NEW.stack().rename_axis([sample, gene]).rename(value).reset_index()
    return text_of(table.assign(**more), index=False)


def by_sample(*values):
    return np.repeat(values, N)


AGILENT_ABOVE = (
    "TYPE\ttext\ttext\nFEPARAMS\tProtocol_Name\tScan_Date\nDATA\tGE1_107\t2024\n*\n"
    + "\n".join("\t".join([a, *[b] * 30]) for a, b in (("TYPE", "float"), ("DATA", "1.5")))
    + "\n*\nTYPE" + "\tfloat" * 10 + "\n"
)  # fmt: skip
ONE_SAMPLE = {
    "Cufflinks": one({
        "tracking_id": GENES, "class_code": "-", "gene_short_name": GENES, "length": "-",
        "coverage": "-", "FPKM": ONE, "FPKM_conf_lo": beside("low"),
        "FPKM_conf_hi": beside("high"), "FPKM_status": "OK",
    }),
    "StringTie": one({
        "Gene ID": [f"STRG.{k}" for k in range(N)], "Gene Name": GENES, "Reference": "chr1",
        "Strand": "+", "Start": LENGTH * 999, "End": LENGTH * 1000, "Coverage": ONE * 3.1,
        "FPKM": ONE * 0.8, "TPM": ONE,
    }),
    "eXpress": one({
        "bundle_id": range(N), "target_id": GENES, "length": LENGTH, "eff_length": LENGTH - 99.5,
        "tot_counts": ONE.round(), "est_counts": ONE * 2, "ambig_distr_alpha": beside("p"),
        "fpkm": ONE * 0.7, "fpkm_conf_low": beside("low"), "solvable": "T", "tpm": ONE,
    }),
    "GEO sample": one({
        "ID_REF": GENES, "VALUE": ONE, "ABS_CALL": "P", "DETECTION P-VALUE": beside("p"),
    }),
    "Agilent, compact": one({
        "FEATURES": "DATA", "FeatureNum": range(1, N + 1), "Row": 1, "Col": range(N),
        "ControlType": 0, "GeneName": GENES, "PositionX": LENGTH * 1.5,
        "gProcessedSignal": ONE,
        "gProcessedSigError": beside("error"), "gBGMeanSignal": beside("background"),
        "gIsWellAboveBG": beside("flag"),
    }, AGILENT_ABOVE),
    "RSEM with estimates": one({
        "gene_id": GENES, "TPM": ONE, "pme_TPM": ONE * 1.01, "TPM_ci_lower_bound": beside("low"),
        "TPM_coefficient_of_quartile_variation": beside("p"),
    }),
    "unknown words": one({"Gen": GENES, "Signal": ONE, "Fehler": beside("error")}),
    "infinity in a companion": one({"gene": GENES, "TPM": ONE, "CV": ["Inf", *beside("p")[1:]]}),
    "STAR": "".join(f"N_{kind}\t9\t9\t9\n" for kind in ("unmapped", "multimapping"))
    + "".join(f"{gene}\t{x}\t{x // 50}\t{x - x // 50}\n" for gene, x in ONE.items()),
    "Ballgown's transcripts": one({
        "t_name": [f"MSTRG.{g}.{k}" for g in range(N) for k in (1, 2)],
        "gene_name": np.repeat(GENES, 2), "FPKM": np.outer(ONE, [0.75, 0.25]).ravel(),
    }),
    "transcripts": one({
        "transcript_id": [f"{gene}-20{k}" for gene in GENES for k in (1, 2)],
        "gene_id": np.repeat(GENES, 2), "TPM": np.outer(ONE, [0.75, 0.25]).ravel(),
    }),
}  # fmt: skip
SEVERAL = {
    "GenomeStudio": each({
        "{}.MIN_Signal": "low", "{}.AVG_Signal": None, "{}.BEAD_STDERR": "error",
        "{}.Avg_NBEADS": "beads", "{}.Detection Pval": "p",
    }, "TargetID"),
    "BeadStudio": each({"AVG_Signal-{}": None, "Detection-{}": "p"}),
    "MAS5": each({"{}_Signal": None, "{}_Detection p-value": "p"}, "Probe Set ID"),
    "Cuffdiff": each({"{}_FPKM": None, "{}_conf_lo": "low", "{}_conf_hi": "high"}),
    "Ballgown": each({"cov.{}": "high", "FPKM.{}": None}),
    "dChip": each({"{}": None, "{} SE": "error"}),
    "unknown flags": each({"{}": None, "{} Güte": "flag"}),
    "a repeated heading": each({"{}": None, "Detection Pval{}": "p"}).replace("PvalN", "Pval N"),
    "DESeq2": text_of(
        NEW.T.assign(baseMean=NEW.mean(), log2FoldChange=RNG.normal(size=N), padj=beside("p"))
    ),
    "an unknown mean": text_of(NEW.T.assign(Mittelwert=NEW.mean().round(2))),
    "group means": text_of(NEW.T.assign(up=NEW[:3].mean(), down=NEW[3:].mean(), Écart=NEW.std())),
    "unknown annotation": text_of(NEW.T.assign(Laenge=LENGTH, Anteil=beside("p"))),
    "two lines": text_of(pd.concat(
        {name: pd.DataFrame({"reads": x * 3 // 1, "RPKM": x}) for name, x in NEW.iterrows()}, axis=1
    ).rename_axis(None)),
    "long, with clinical columns": long(
        age=by_sample(50, 61, 72, 50, 44, 39), rin=by_sample(8.1, 7.4, 9, 8, 7, 6.5),
        sex=by_sample(*"FFMFFM"), patient=by_sample(*"aabbcc"),
    ),
    "long, with a total": long() + "Total\t\t99999\n",
    "long, with unknown headings": long("Probe-Nr", "Merkmal", "Messwert"),
    "long, with a companion": long(value="signal", stderr=beside("error", NEW.stack())),
    "rows, with clinical columns": text_of(NEW.assign(age=[50, 61, 72, 50, 44, 39], size=2.5)),
}  # fmt: skip
QUESTIONS = {
    "two measurements": (one({"gene": GENES, "FPKM": ONE, "RPKM": ONE * 0.9}), "FPKM"),
    "unknown error": (one({"Gen": GENES, "Messwert": ONE, "Fehler": beside("error")}), "Messwert"),
    "unknown interval": (
        one({"Gen": GENES, "Unten": beside("low"), "Wert": ONE, "Oben": beside("high")}), "Wert",
    ),
    "percentiles": (
        one({"gene": GENES, "TPM": ONE, "2.5%": beside("low"), "97.5%": beside("high")}), "TPM",
    ),
    "GenePix": (one({
        "Block": 1, "Column": range(N), "Name": GENES, "X": LENGTH, "F635 Median": ONE,
        "B635 Median": beside("background"), "Log Ratio (635/532)": RNG.normal(size=N), "Flags": 0,
    }), "F635 Median"),
    "an interval for each": (each({"{}_a": "low", "{}_b": None, "{}_c": "high"}), "b"),
    "an error for each": (each({"{}": None, "{}_Fehler": "error"}), "N#"),
    "unknown zeros": (
        one({"gene": GENES, "Wert-Ann": ONE, "nichts-Ann": 0, "Flags-Ann": 0}), "Wert-Ann",
    ),
    "numbered alike": (each({"{}": None, "F{}": "error"}), "N#"),
    "long, with two numbers": (long(value="Wert", Fehler=beside("error", NEW.stack())), "Wert"),
}  # fmt: skip


@pytest.mark.parametrize("name", ONE_SAMPLE)
def test_an_export_of_one_sample_needs_no_option(er_model, name):
    assert_same(read(er_model, ONE_SAMPLE[name])[0], NEW[:1])


@pytest.mark.parametrize("name", SEVERAL)
def test_an_export_of_several_samples_needs_no_option(er_model, name):
    assert_same(read(er_model, SEVERAL[name])[0], NEW)


@pytest.mark.parametrize("name", QUESTIONS)
def test_two_readings_give_a_question_that_an_option_settles(er_model, name):
    content, answer = QUESTIONS[name]
    with pytest.raises(ValueError, match="--value-column"):
        read(er_model, content)
    found, _ = read(er_model, content, value_column=[answer])
    assert_same(found, NEW[: len(found)])
    assert len(found) == (1 if not re.search(r"\bN2", content) else 6)


@pytest.mark.parametrize(
    "names",
    [
        ["Patient", "Total", "Group", "Case", "index", "Sample"],
        ["Smith", "Jones", "Иванов", "Mean", "Length", "Control"],
        ["P1_tumour", "P1_normal", "P2_tumour", "P2_normal", "P3_tumour", "P3_normal"],
        ["Low_1", "Low_2", "Low_3", "High_1", "High_2", "High_3"],
        ["TCGA-A1-A0SD-01", "TCGA-CV-7245-01", "SE1", "Exp_1", "Norm_1", "CT-1"],
        ["1", "2", "3", "4", "5", "6"],
        ["ER_pos_1", "ER_neg_1", "ER_pos_2", "ER_neg_2", "GC1", "GC2"],
        ["RMA1", "RMA2", "RMA3", "RME1", "RME2", "RME3"],
    ],
)
@pytest.mark.parametrize("in_rows", [False, True])
def test_samples_are_samples_whatever_their_names(er_model, names, in_rows):
    wanted = NEW.set_axis(pd.Index(names, name="sample"))
    assert_same(read(er_model, text_of(wanted if in_rows else wanted.T))[0], wanted)


@pytest.mark.parametrize("name", ["Sample", "Patient", "index"])
def test_a_lone_sample_may_be_named_like_a_heading(er_model, name):
    wanted = NEW[:1].set_axis([name])
    assert_same(read(er_model, text_of(wanted.T))[0], wanted)


def test_a_failed_sample_in_a_series_is_still_a_sample(er_model):
    wanted = NEW * np.array([[1], [0], [1e4], [1], [1], [1]])
    assert_same(read(er_model, text_of(wanted.T))[0], wanted)


SAMPLE_NAMES = [
    [f"N{k}" for k in range(1, 7)],
    ["Ann", "Bob", "Patient", "index", "Total", "Case"],
    [f"TCGA-{site}-A0{k}K-01A" for k, site in enumerate(["A1", "AR", "BH", "E2", "AO", "GM"])],
    ["7", "12", "13", "20", "21", "34"],
]
HEADINGS = {
    "error": ["SE", "stderr", "Fehler", "écart"],
    "low": ["conf_lo", "lower", "unten"],
    "high": ["conf_hi", "oben"],
    "p": ["Detection Pval", "Güte"],
    "flag": ["flag", "ok"],
    "beads": ["NBEADS", "Anzahl"],
    "background": ["bg", "fond"],
    "zero": ["Flags", "nichts"],
}


def random_layout(rng):
    def pick(options):
        return options[rng.integers(len(options))]

    wanted = NEW.set_axis(pick(SAMPLE_NAMES))[: pick([1, 2, 3, 6])]
    extras = {pick(HEADINGS[k]): COMPANIONS[k] for k in rng.choice(list(HEADINGS), pick([0, 1, 2]))}
    measure, shape = pick(["", "Signal", "TPM", "Wert"]), pick(["columns"] * 3 + ["rows", "long"])
    if shape == "rows":
        table = wanted.assign(**pick([{}, {"age": 50}])).rename_axis(pick(["sample", "", "id"]))
    elif shape == "long":
        table = wanted.stack().rename_axis([pick(["sample", "patient"]), "gene"])
        table = table.to_frame(measure or "value").assign(rin=np.repeat(rng.random(len(wanted)), N))
        table = table.assign(**{h: f(table.iloc[:, 0].to_numpy(), rng) for h, f in extras.items()})
    else:
        pattern, columns = pick(["{0}_{1}", "{0}.{1}", "{0} {1}", "{1}-{0}"]), {}
        for name, row in wanted.iterrows():
            columns[pattern.format(name, measure) if measure else name] = row
            columns |= {pattern.format(name, h): f(row.to_numpy(), rng) for h, f in extras.items()}
        table = pd.DataFrame(columns | pick([{}, {}, {"Length": LENGTH}, {"gc": rng.random(N)}]))
    title = pick(["", "", "Export of 3 May\n", "# settings\n"])
    separator = pick("\t,;")
    return wanted, title + table.to_csv(sep=separator, decimal="," if separator == ";" else ".")


@settings(max_examples=200)
@given(st.integers(0, 2**32 - 1))
def test_any_layout_gives_the_clean_result_or_a_question(er_model, seed):
    wanted, content = random_layout(np.random.default_rng(seed))
    try:
        found, _ = read(er_model, content, name=f"{wanted.index[0]}.txt")
    except ValueError as question:
        assert "Choose with --" in str(question)
        return
    assert all(own in name for own, name in zip(wanted.index, found.index, strict=True))
    assert_same(found.set_axis(wanted.index), wanted)


def test_most_layouts_need_no_option(er_model):
    asked = 0
    for seed in range(60):
        try:
            read(er_model, random_layout(np.random.default_rng(seed))[1])
        except ValueError as question:
            assert "Choose with --" in str(question)
            asked += 1
    assert 0 < asked < 24


def workbook(sheets):
    data = io.BytesIO()
    with pd.ExcelWriter(data) as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name)
    return data.getvalue()


def test_a_workbook_is_read_from_the_sheet_that_holds_expression(er_model):
    notes = pd.DataFrame({"Run": ["Operator", "Lot"], "Value": [3, 17]})
    found, summary = read(er_model, workbook({"Notes": notes, "Data": NEW.T}))
    assert_same(found, NEW)
    assert "the sheet 'Data'" in summary
    assert summary.endswith("left out: the sheet 'Notes'.")
    both = workbook({"Raw": NEW.T * 2, "Normalised": NEW.T})
    with pytest.raises(ValueError, match="--sheet: 'Raw', 'Normalised'"):
        read(er_model, both)
    assert_same(read(er_model, both, sheet="normalised")[0], NEW)


def test_merged_cells_keep_each_sample_under_its_patient(er_model):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Gene", "P1", None, "P2", None, "P3"])
    book.active.append([None, *["Tumour", "Normal"] * 3])
    for gene, values in NEW.items():
        book.active.append([gene, *values])
    book.save(data)
    names = [f"P{p} {kind}" for p in (1, 2, 3) for kind in ("Tumour", "Normal")]
    assert_same(read(er_model, data.getvalue())[0], NEW.set_axis(names))


def test_gencodes_transcript_names_map_to_their_genes(er_model):
    ids = [
        f"ENST{k:011}.{t}|ENSG9{k:010}.1|-|-|{g}-20{t}|{g}|9|"
        for k, g in enumerate(GENES)
        for t in (1, 2)
    ]
    content = one({"target_id": ids, "tpm": np.outer(ONE, [0.75, 0.25]).ravel()})
    np.testing.assert_allclose(read(er_model, content)[0], NEW[:1])


@pytest.mark.parametrize("heading", ["MRN", "tumor_id"])
def test_a_long_tables_samples_may_be_numbers_under_any_heading(er_model, heading):
    content = re.sub(r"(?m)^N(?=\d)", "100", long(heading, value="TPM"))
    assert_same(read(er_model, content)[0], NEW.set_axis([f"100{k}" for k in range(1, 7)]))


def test_samples_that_lack_the_chosen_measurement_are_not_dropped(er_model):
    table = NEW.T.rename(columns=lambda name: name + ("_TPM" if name < "N4" else "_FPKM"))
    with pytest.raises(ValueError, match="no 'TPM' for 'N4', 'N5', 'N6'"):
        read(er_model, text_of(table))
    assert len(read(er_model, text_of(table), value_column=["TPM", "FPKM"])[0]) == 6


def test_stacked_exports_are_not_averaged(er_model):
    content = "".join(one({"gene": GENES, "TPM": x}, f"# {name}\n") for name, x in NEW.iterrows())
    with pytest.raises(ValueError, match="starts again with 'ESR1'"):
        read(er_model, content)


def test_a_small_sheet_of_expression_is_not_passed_over(er_model):
    with pytest.raises(ValueError, match="--sheet: 'Patient', 'Reference'"):
        read(er_model, workbook({"Patient": NEW[:1].T, "Reference": NEW.T}))
