"""The demo: the cohort of Khan et al. (2001), from training to reports."""

from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import pandas as pd

from generules.rules.format.writing import check_writable, write_files
from generules.rules.model import Model, worth_keeping
from generules.service.commands.options import Learning, Saving
from generules.service.readers.expression import read_samples
from generules.service.readers.source import Source
from generules.service.reports.folder import write_reports
from generules.service.reports.sample import sample_reports
from generules.service.terminal import tell
from generules.service.training.files import CohortFiles
from generules.service.training.runs import train_from_files

ABOUT: dict[str, Any] = {
    "name": "srbct",
    "intended_use": "To tell apart four small round blue cell tumours of childhood. A "
    "demonstration on the data of Khan et al., Nature Medicine 2001.",
    "specimen": "Tumour biopsy or cell line",
    "platform": "cDNA microarray, log ratios",
    "class_name": {
        "BL": "Burkitt lymphoma",
        "EWS": "Ewing sarcoma",
        "NB": "Neuroblastoma",
        "RMS": "Rhabdomyosarcoma",
    },
}


def run_demo(out: Path) -> tuple[Path, Path, Path]:
    """Returns the model's folder, the file of test samples, and the index of their reports."""
    check_writable(out, folder=True)
    with as_file(files("generules.service.demo") / "khan2001.tsv.gz") as path:
        matrix = pd.read_csv(path, sep="\t", index_col="gene", dtype=str)
    with as_file(files("generules.service.demo") / "labels.tsv") as path:
        labels = pd.read_csv(path, sep="\t", index_col="sample")
    with as_file(files("generules.service.demo") / "symbols.tsv") as path:
        symbols = pd.read_csv(path, sep="\t", dtype=str).set_index("gene")
    training = labels["split"] == "train"
    tables = {
        "train.tsv": matrix[["description", *labels.index[training]]],
        "labels.tsv": labels.loc[training, ["label"]],
        "genes.tsv": matrix[["description"]].join(symbols),
        "test.tsv": matrix[labels.index[~training]],
        "test-labels.tsv": labels.loc[~training, ["label"]],
    }
    write_files({out / name: table.to_csv(sep="\t") for name, table in tables.items()})

    cohort = CohortFiles(
        [out / "train.tsv"], Learning([out / "labels.tsv"], genes=out / "genes.tsv")
    )
    if why := worth_keeping(out / "srbct"):
        tell(f"The model in {out / 'srbct'} {why}, so it is used as it is.")
    else:
        train_from_files(cohort, Saving(out / "srbct", **ABOUT))
    model = Model.load(out / "srbct")
    batch = read_samples([Source.at(out / "test.tsv")], model.rules)
    index = write_reports(sample_reports(model, model.assess(batch)), out / "reports")
    return out / "srbct", out / "test.tsv", index
