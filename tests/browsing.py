"""A real browser, and what every page must do in it on a phone and on a laptop."""

import os
import shutil
from pathlib import Path

import pytest

SCREENSHOTS = os.environ.get("SCREENSHOTS")  # a folder, to look at the pages
WIDTHS = 390, 1280

# A word is broken if its letters lie on two lines, and overflows if it leaves the window or its own block.
# Formulas are set letter by letter, so only their overflow counts.
ILLEGIBLE = r"""() => {
  const faults = [], range = document.createRange(), width = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
  const visit = root => {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT | NodeFilter.SHOW_TEXT);
    for (let node; node = walker.nextNode();) {
      if (node.shadowRoot) visit(node.shadowRoot);
      let block = node.parentElement;
      if (node.nodeType !== Node.TEXT_NODE || !block || block.closest(".katex-mathml, .sr-only")) continue;
      while (block.parentElement && getComputedStyle(block).display === "contents") block = block.parentElement;
      if (!block.checkVisibility({opacityProperty: true, visibilityProperty: true})) continue;
      while (block.parentElement && getComputedStyle(block).display === "inline") block = block.parentElement;
      const room = block.getBoundingClientRect(), inFormula = block.closest(".katex");
      for (const word of node.data.matchAll(/[\p{Script=Latin}\d]+(?:[.,]\d+)*|\S/gu)) {
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        const boxes = [...range.getClientRects()].filter(box => box.width);
        const [left, right] = inFormula ? [0, width] : [Math.max(0, room.left), Math.min(width, room.right)];
        if (boxes.some(box => box.top >= boxes[0].bottom - box.height / 2)) faults.push(`broken: ${word[0]}`);
        if (boxes.some(box => box.left < left - 1 || box.right > right + 1)) faults.push(`overflows: ${word[0]}`);
      }
    }
  };
  visit(document.body);
  return faults;
}"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        yield driver.chromium.launch(executable_path=path, args=flags)


@pytest.fixture(scope="session")
def assert_legible():
    """A function of a page and its screenshots' name: at each width, no text overflows or breaks inside a word."""

    def check(page, name):
        for width in WIDTHS:
            page.set_viewport_size({"width": width, "height": page.viewport_size["height"]})
            if SCREENSHOTS:
                page.screenshot(path=Path(SCREENSHOTS, f"{name}-{width}.png"), full_page=True)
            assert not (faults := page.evaluate(ILLEGIBLE)), f"{name} at {width} pixels: {faults}"

    return check
