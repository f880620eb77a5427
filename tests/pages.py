"""Looking at pages in a browser, and at PDFs."""

import subprocess

from tests.support import node_tool, program

# A word lies on two lines, or text is wider than its box. A hyphen is a fair place to break.
_CUT = """() => {
  const found = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    if (node.parentElement.closest("script, code, svg, option")) continue;
    for (const { 0: word, index } of node.data.matchAll(/[\\p{L}\\p{N}]+/gu)) {
      const range = new Range();
      range.setStart(node, index);
      range.setEnd(node, index + word.length);
      const [boxes, box] = [range.getClientRects(), node.parentElement.closest("td, th, main")];
      const over = boxes.length && boxes[0].right > box.getBoundingClientRect().right + 1;
      if (boxes.length > 1 || over) found.push(word);
    }
  }
  return document.documentElement.scrollWidth > innerWidth ? ["the page", ...found] : found;
}"""


def opened(browser, path, width=1000):
    """Open a file, which must ask for nothing else and raise no error."""
    page, problems = browser.new_page(viewport={"width": width, "height": 900}), []
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.goto(path.as_uri())
    assert problems == []
    return page


def serious_findings(page):
    """The accessibility faults that axe-core rates serious or critical."""
    page.evaluate(node_tool("axe-core/axe.min.js").read_text() + ";0")
    found = page.evaluate("axe.run({ resultTypes: ['violations'] })")["violations"]
    return [
        (v["id"], v["nodes"][0]["html"]) for v in found if v["impact"] in ("serious", "critical")
    ]


def assert_readable(page):
    """Nothing is cut off or broken mid-word, on a desk or a phone, and axe-core is content."""
    for width in (1000, 360):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate(_CUT) == []
    assert "…" not in page.inner_text("main")
    assert serious_findings(page) == []


def pdf_pages(pdf):
    text = subprocess.check_output([program("pdftotext"), pdf, "-"], text=True)
    return [" ".join(page.split()) for page in text.split("\f")[:-1]]
