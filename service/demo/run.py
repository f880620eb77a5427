"""The demo: the cohort of Khan et al. (2001), from training to reports."""

from importlib.resources import as_file, files
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from generules.rules.format.writing import check_writable, write_files
from generules.rules.model import Model, worth_keeping
from generules.service.commands.classifying import assess_files
from generules.service.commands.options import OutFolder, Port
from generules.service.readers.source import Options
from generules.service.terminal import say, tell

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


def demo(
    out: OutFolder = Path("demo-output"),
    no_serve: Annotated[bool, Option("--no-serve", help="Stop after writing the reports.")] = False,
    port: Port = 8000,
) -> None:
    """Train on Khan's childhood tumour cohort, then write and serve its test samples' reports."""
    from generules.service.web.app import create_app
    from generules.service.web.server import run

    model, samples, index = run_demo(out)
    say(f"\nReports: {index.resolve().as_uri()}")
    if not no_serve:
        app = create_app(model, example=samples, allow_open=True, allow_host="localhost")
        run(app, "127.0.0.1", port, start_page="example")


def run_demo(out: Path) -> tuple[Path, Path, Path]:
    """Returns the model's folder, the file of test samples, and the index of their reports."""
    import pandas as pd

    from generules.service.commands.cohort_files import CohortFiles, train_from_files
    from generules.service.commands.report_folder import write_reports
    from generules.service.reports.sample import sample_reports

    check_writable(out, folder=True)

    def read(name: str, **options: Any) -> pd.DataFrame:
        with as_file(files("generules.service.demo") / name) as path:
            return pd.read_csv(path, sep="\t", dtype=str, **options)

    matrix = read("khan2001.tsv.gz", index_col="gene")
    labels = read("labels.tsv", index_col="sample")
    symbols = read("symbols.tsv").set_index("gene")
    training = labels["split"] == "train"
    tables = {
        "train.tsv": matrix[["description", *labels.index[training]]],
        "labels.tsv": labels.loc[training, ["label"]],
        "genes.tsv": matrix[["description"]].join(symbols),
        "test.tsv": matrix[labels.index[~training]],
        "test-labels.tsv": labels.loc[~training, ["label"]],
    }
    write_files({out / name: table.to_csv(sep="\t") for name, table in tables.items()})

    flags = ABOUT | {"genes": out / "genes.tsv"}
    cohort = CohortFiles([out / "train.tsv"], [out / "labels.tsv"], flags)
    if why := worth_keeping(out / "srbct"):
        tell(f"The model in {out / 'srbct'} {why}, so it is used as it is.")
    else:
        train_from_files(cohort, out / "srbct")
    model = Model.load(out / "srbct")
    reports = sample_reports(model, *assess_files(model, [out / "test.tsv"], Options()))
    index = write_reports(reports, out / "reports")
    return out / "srbct", out / "test.tsv", index
