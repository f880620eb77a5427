"""The words in tables that are not data: headings, words for missing, and dates for genes."""

import re

_GENE = (
    r"(ensembl|entrez|hugo|hgnc|ncbi|affy|illumina|refseq)?"
    r"(genes?|probes?(ets?)?|features?|transcripts?|targets?|tracking|mirna|clone)?"
)
_SAMPLE = r"(samples?|specimens?|arrays?|barcodes?)"
_PATIENT = r"(patients?|subjects?|individuals?|donors?|cases?|participants?)"
_ID = r"(ids?|identifiers?|names?|no|numbers?|barcodes?)?"
# The table of subjects and the labels both know a patient under these headings.
PATIENT_ID = r"patient(id|identifier|no|number)|mrn|medicalrecordnumber"
PATIENT_NAME = r"patient(s|full)?name"

_MEANINGS = {
    "symbol": r"(gene|hugo|hgnc|approved|externalgene)?symbols?|(external)?genenames?",
    "description": r"(gene|probe)?(descriptions?|title|annotation)|notes?|comments?",
    "aliases": r"(gene)?(alias(es)?|synonyms?|previoussymbols?)",
    "gene number": r"(gene)?(entrez|ncbi)(gene)?(ids?)?|locuslink",
    "gene": _GENE + r"(accession)?(ids?(ref)?|identifiers?|names?|numbers?|uid)?|hybridizationref",
    "probe class": r"codeclass|classname",
    "sample": _SAMPLE + _ID,
    "patient": rf"(bcr)?{_PATIENT}({_ID}|code)|(patient)?({PATIENT_ID})|{PATIENT_NAME}",
    "label": r"(class)?labels?|class",
    "sample detail": r"split|fold\d*|group|batch|study|cohort|sex|gender|subtype|diagnosis",
    "value": r"values?|counts?|rawcounts?|expression|signal|intensity|tpm|fpkm|log2|x|v\d",
    "library size": r"lib(rary)?size",
    "total": r"(grand)?totals?|sum",
}
_PATTERN = re.compile("|".join(f"(?P<m{k}>{p})" for k, p in enumerate(_MEANINGS.values())))
_NAMES = list(_MEANINGS)

MISSING = frozenset([
    "", "na", "n/a", "n.a.", "nan", "<na>", "#n/a", "#na", "null", "none", "missing", "\\n",
    "-", "--", "–", "—", ".", "?",
])  # fmt: skip
UNDETECTED = frozenset(
    ["undetermined", "undetected", "undet", "undet.", "not detected", "no ct", "no cq"]
)
LARGEST_VALUE = 1e12  # No expression value comes near this, so a larger one is a placeholder.

_MONTH = r"(jan|feb|mar|mär|mrz|apr|may|mai|jun|jul|aug|sep|sept|oct|okt|nov|dec|dez)\.?"
_DATE = re.compile(
    rf"\d\d?[-/. ]+{_MONTH}([-/. ]\d{{2,4}})?|{_MONTH}[-/ ]\d{{2}}(\d\d)?"
    r"|(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.](\d\d){1,2})([ T]00:00(:00)?)?",
    re.IGNORECASE,
)


def plain(heading: str) -> str:
    """Drop case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", heading.casefold())


def meaning(heading: str) -> str | None:
    """Return what a heading stands for: "blank", a key of `_MEANINGS`, or None if unknown."""
    if not heading.strip() or heading.startswith("Unnamed: "):
        return "blank"
    key = plain(heading)
    match = _PATTERN.fullmatch(key) if 0 < len(key) < 80 else None
    return _NAMES[int(str(match.lastgroup)[1:])] if match else None


def names_entrez(heading: str) -> bool:
    return meaning(heading) == "gene number"


def is_library_size(heading: str) -> bool:
    return heading[:3].lower() == "lib" and meaning(heading) == "library size"


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_undetected(cell: str) -> bool:
    """Recognise a qPCR instrument's word for a target that never amplified."""
    return cell.strip().lower() in UNDETECTED


def names_cycles(heading: str) -> bool:
    """Recognise "Ct", or another maker's name for it. One maker writes its t in Cyrillic."""
    pattern = r"(mean|avg|average|raw)?c(t|т|q|p|rt)(mean|values?)?"
    return re.fullmatch(pattern, plain(heading)) is not None


def is_date(name: str) -> bool:
    return _DATE.fullmatch(name) is not None
