"""Runs a script inside a page, in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1240,1000"
)
_LISTEN = "<script>const errors = []; onerror = (message) => errors.push(message);</script>"
_HELPERS = """
const text = (id) => document.getElementById(id).textContent;
const all = (selector) => [...document.querySelectorAll(selector)];
const point = (node) => node.dispatchEvent(new Event("pointerover"));
const choose = (id, index) => {
  document.getElementById(id).selectedIndex = index;
  document.getElementById(id).dispatchEvent(new Event("change"));
};
"""


def evaluate(page, body, folder, *flags):
    """What the JavaScript function `body` returns. Any script error on the page fails the test."""
    probe = f"""<script>{_HELPERS} let result = null;
    try {{ result = (() => {{ {body} }})(); }} catch (error) {{ errors.push(String(error)); }}
    document.body.textContent = "RESULT " + JSON.stringify([errors, result]);</script>"""
    path = folder / "page.html"
    path.write_text(page.replace("<head>", f"<head>{_LISTEN}", 1) + probe, encoding="utf-8")
    sandbox = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    profile = f"--user-data-dir={folder / 'profile'}"
    command = [CHROMIUM, *_FLAGS.split(), *sandbox, *flags, profile, "--dump-dom", path.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    errors, result = json.loads(
        html.unescape(re.search(r"<body>RESULT (.*)", dom)[1].split("</")[0])
    )
    assert errors == []
    return result
