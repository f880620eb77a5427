"""Made-up intensities of real genes: 30 samples to train on, and 6 new ones."""

import numpy as np
import pandas as pd

from generules.rules import RuleSet
from generules.service.readers.expression import read_samples
from generules.service.readers.source import Options, Source
from tests.support import synthetic

GENES = [
    "ESR1",
    "GATA3",
    "FOXA1",
    "XBP1",
    "FOXC1",
    "KRT5",
    "EGFR",
    "SFRP1",
    "TFF1",
    "CA12",
    "NAT1",
    "MAPT",
    "CDH3",
    "MIA",
    "PHGDH",
    "KRT17",
    "ACTB",
    "GAPDH",
    "RPLP0",
    "PUM1",
    "SF3A1",
    "PSMC4",
    "MRPL19",
    "TBP",
    "IDS",
    "MKI67",
    "CCNB1",
    "BIRC5",
    "MYC",
    "BCL2",
    "ERBB2",
    "GRB7",
    "CD68",
    "GSTM1",
    "BAG1",
    "MMP11",
    "AURKA",
    "MYBL2",
    "TP53",
    "SEPTIN2",
]


def _intensities(per_class, seed, stem):
    values, labels = synthetic(per_class=per_class, n_genes=len(GENES), seed=seed)
    names = pd.Index([f"{stem}{k + 1}" for k in range(len(labels))], name="sample")
    genes = pd.Index(GENES, name="gene")
    return pd.DataFrame((2 ** values.to_numpy()).round(2), names, genes), labels.set_axis(names)


TRAINING, LABELS = _intensities(15, 0, "T")
NEW, _ = _intensities(3, 3, "N")
ONE = NEW.iloc[0]
CLEAN = "gene\ts1\ts2\nESR1\t10.25\t6.5\nGATA3\t1234.5\tNA\nFOXC1\t-3\t0.125\n"


def text_of(table, **options):
    return table.to_csv(sep="\t", **options)


def read(model, content, name="N1.txt", **options):
    """Return the samples × genes that a file gives a model, and the line on what was read."""
    data = content.encode() if isinstance(content, str) else content
    source = Source(name, data, options=Options(**options))
    (found,) = read_samples([source], RuleSet.load(model))
    return pd.DataFrame(found.values, found.samples, found.genes), found.origin.summary


def assert_same(found, wanted):
    assert list(found.index) == list(wanted.index)
    np.testing.assert_allclose(found[list(wanted.columns)], wanted, rtol=1e-9)
    assert found.shape == wanted.shape
