"""Write docs/report.png, the README's picture of the HTML page.

python -m tools.report_picture

It needs Pillow, selenium, Chromium and chromedriver.
"""

import contextlib
import io
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image
from selenium import webdriver

import gfxlds
from gfxlds.report.html import render

ROOT = Path(__file__).parents[1]
KERNEL = Path("examples/gemm/swizzled.ttgir")
PICTURE = ROOT / "docs" / "report.png"

_WIDTH = 1200
_CHOICES = "access=56&element=9,3"
_ONLY_PICTURES = "<style>section:not(.picture), footer, nav { display: none }</style></head>"
_FLAGS = (
    "--headless",
    "--hide-scrollbars",
    "--disable-lcd-text",
    "--disable-background-networking",
)


def screenshot(page: Path) -> bytes:
    """Return a PNG of a whole page."""
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        sys.exit("chromium and chromedriver must both be on PATH")
    options: Any = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in (*_FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(flag)
    browser: Any = webdriver.Chrome(options=options, service=webdriver.ChromeService(driver))
    with browser:
        screen = {"width": _WIDTH, "height": 4000, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get(f"{page.as_uri()}#{_CHOICES}")
        return browser.find_element("tag name", "body").screenshot_as_png


def main() -> None:
    with contextlib.chdir(ROOT), tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / "page.html"
        html = render(gfxlds.analyze(KERNEL))
        page.write_text(html.replace("</head>", _ONLY_PICTURES, 1), encoding="utf-8")
        png = screenshot(page)
    # A palette makes the file a third of the size.
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
