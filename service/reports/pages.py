"""Rendering the templates into self-contained pages, and printing those to PDF."""

import base64
import hashlib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from generules.rules.errors import InputError
from generules.rules.evaluation.codes import QUESTIONS
from generules.rules.software import VERSION
from generules.rules.text import wording
from generules.service.reports.evidence import counted_rules
from generules.service.reports.gauge import Gauge

LACKS_FONT = (
    "The fonts for PDF lack some letters of a name, which are printed as boxes. Check the name in "
    "the HTML report, and install a font for its script."
)


@cache
def asset(name: str) -> Markup:
    """A style sheet or script that is part of the package, ready to be inlined."""
    return Markup((files("generules.templates") / name).read_text(encoding="utf-8"))


def _styles() -> Markup:
    return Markup().join(map(asset, ("style.css", "list.css", "review.css")))


def content_policy(*scripts: str) -> str:
    """A content security policy that allows only the style sheet and the given scripts."""

    def source(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    policy = f"default-src 'none'; style-src {source(_styles())}; img-src data:"
    policy += "; base-uri 'none'; form-action 'self'"
    if scripts:
        policy += f"; script-src {' '.join(map(source, scripts))}"
    return policy


@cache
def batch_policy() -> str:
    """For the pages with the batch's script, which talks to the service that sent it."""
    return content_policy(asset("batch.js")) + "; connect-src 'self'"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("generules.templates", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "words": wording,
        "asset": asset,
        "styles": _styles(),
        "VERSION": VERSION,
        "Gauge": Gauge,
        "QUESTIONS": QUESTIONS,
        "counted_rules": counted_rules,
        "policy": content_policy(),
        "batch_policy": batch_policy(),
    }
    environment.filters["number"] = wording.number
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(**context)


class PdfUnavailable(InputError):
    pass


def can_print() -> bool:
    return find_spec("weasyprint") is not None


def as_pdf(pages: Iterable[str]) -> bytes:
    """Print HTML documents one after another, each with its own page numbers."""
    note = f'</header><p class="warning">{LACKS_FONT}</p>'
    documents = [
        _laid_out(page.replace("</header>", note, 1) if lacks_font(page) else page)
        for page in pages
    ]
    whole = documents[0].copy([sheet for document in documents for sheet in document.pages])
    if len(documents) > 1:
        whole.metadata.title = f"Reports on {len(documents)} samples"
    return whole.write_pdf()


def lacks_font(text: str) -> bool:
    """Whether the text has a letter that no installed font can show in a PDF."""
    if not (letters := "".join(c for c in set(text) if c.isalpha() and not c.isascii())):
        return False
    trial = _laid_out(f"<p>{letters}")
    trial.write_pdf()  # The fonts learn what they lack only as they draw.
    return any(font.missing for font in trial.fonts.values())


def _laid_out(page: str) -> Any:
    try:
        from weasyprint import HTML, URLFetcher
    except (ImportError, OSError):
        raise PdfUnavailable(
            "PDF needs the pdf extra and the Pango library: pip install '.[pdf]'."
        ) from None
    # The pages refer to nothing outside themselves, and nothing may make them.
    return HTML(string=page, url_fetcher=URLFetcher(allowed_protocols=["data"])).render()
