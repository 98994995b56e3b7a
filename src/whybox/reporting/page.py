"""Fill in the page's template."""

from __future__ import annotations

import base64
import hashlib
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from whybox.version import __version__


def _asset(name: str) -> str:
    return (files("whybox.reporting") / "assets" / name).read_text(encoding="utf-8")


def render(content: dict[str, Any]) -> str:
    """One HTML document. Its content policy forbids every request, and every script but its own."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    script = _asset("page.js")
    return environment.from_string(_asset("page.html")).render(
        content,
        version=__version__,
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
