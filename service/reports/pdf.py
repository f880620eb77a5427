"""Printing a page to PDF, with the pdf extra."""

from generules.rules.errors import InputError


class PdfUnavailable(InputError):
    pass


def as_pdf(html: str) -> bytes:
    try:
        from weasyprint import HTML, URLFetcher
    except (ImportError, OSError):
        raise PdfUnavailable(
            "PDF needs the pdf extra and the Pango library: pip install '.[pdf]'."
        ) from None
    # The pages refer to nothing outside themselves, and nothing may make them.
    return HTML(string=html, url_fetcher=URLFetcher(allowed_protocols=["data"])).write_pdf()
