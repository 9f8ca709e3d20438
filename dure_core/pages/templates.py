"""Jinja templates, and the frame that every page shares."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup


@cache
def _environment(package: str) -> jinja2.Environment:
    loader, strict = jinja2.PackageLoader(package, "."), jinja2.StrictUndefined
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=strict)


def rendered(package: str | None, template: str, **values: object) -> Markup:
    return Markup(_environment(package or "").get_template(template).render(values))


def asset(package: str | None, name: str) -> Markup:
    """A style sheet or script of DuRE's own."""
    return Markup(files(package or "").joinpath(name).read_text("utf-8"))


def page(title: str, body: Markup, script: Markup, served: bool = False) -> str:
    """The browser runs no script but this one, and reaches no address but a served page's own."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{digest}'"
    policy += "; form-action 'none'; base-uri 'none'" + "; connect-src 'self'" * served
    style = asset(__package__, "page.css") + asset(__package__, "documents.css")
    return rendered(__package__, "page.html", title=title, body=body, script=script, style=style, policy=policy)
