"""HTML pages from the templates beside this file. Every value is escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

LOADER = PackageLoader("tsdetect.reports")
TEMPLATES = Environment(
    loader=LOADER,
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(template: str, **values: object) -> str:
    return TEMPLATES.get_template(template).render(values, inline=_inline)


def _inline(name: str) -> Markup:
    """A script or style sheet as it is: its braces are not Jinja's."""
    return Markup(LOADER.get_source(TEMPLATES, name)[0])
