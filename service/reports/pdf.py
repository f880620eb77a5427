"""Printing a page to PDF, with the pdf extra."""

from collections.abc import Iterable
from importlib.util import find_spec

from generules.rules.errors import InputError


class PdfUnavailable(InputError):
    pass


def can_print() -> bool:
    return find_spec("weasyprint") is not None


def as_pdf(pages: Iterable[str]) -> bytes:
    """Print HTML documents one after another, each with its own page numbers."""
    try:
        from weasyprint import HTML, URLFetcher
    except (ImportError, OSError):
        raise PdfUnavailable(
            "PDF needs the pdf extra and the Pango library: pip install '.[pdf]'."
        ) from None
    # The pages refer to nothing outside themselves, and nothing may make them.
    fetcher = URLFetcher(allowed_protocols=["data"])
    documents = [HTML(string=page, url_fetcher=fetcher).render() for page in pages]
    whole = documents[0].copy([sheet for document in documents for sheet in document.pages])
    if len(documents) > 1:
        whole.metadata.title = f"Reports on {len(documents)} samples"
    return whole.write_pdf()
