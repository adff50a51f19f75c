"""The templates, and all that they may use."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files
from typing import NamedTuple

import jinja2
from markupsafe import Markup, escape

from closurescan.history.causes import cause_id
from closurescan.history.diff import Gap
from closurescan.history.grouping import grouped_reasons, in_one_line
from closurescan.model.findings import Verdict
from closurescan.model.paths import name_of, without_hashes
from closurescan.model.results import ReasonKind
from closurescan.model.runs import attribute_of
from closurescan.model.text import clipped, counted, printable
from closurescan.report import wording
from closurescan.report.addresses import cause_page, package_page
from closurescan.report.causes import danger_of, pin_title, pin_words, reach, route_words
from closurescan.report.coverage import configuration_words
from closurescan.report.forecasts import forecast_headline
from closurescan.report.site import charts, summary
from closurescan.report.site.report import Report
from closurescan.scanner.diagnosis.fixes import fix_for_pin

FIRST_ROWS = 50  # of each list on the front page
_FILTERS = (
    *(attribute_of, cause_id, cause_page, clipped, configuration_words, counted, grouped_reasons),
    *(forecast_headline, in_one_line, name_of, package_page, reach, without_hashes),
    *(danger_of, fix_for_pin, pin_title, pin_words, route_words),
)


class _Script(NamedTuple):
    """A script stands in the page itself."""

    text: Markup
    digest: str  # by which the page's policy allows it


def render(environment: jinja2.Environment, template: str, **values: object) -> str:
    return environment.get_template(template).render(values)


def environment_for(report: Report, configurations: Mapping[str, Report]) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("closurescan.report.site"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=_as_text,
    )
    diff = report.diff
    shown = ("addresses", "timeline", "failed", "claims", "mutes", "moment")
    environment.globals |= {name: getattr(report, name) for name in shown} | {
        "report": report,
        "diff": diff,
        "run": diff.new if diff else None,
        "configurations": configurations,
        "style": Markup(_asset("style.css")),
        "scripts": {"inner": _script("copy.js"), "front": _script("copy.js", "filters.js")},
        "first_rows": FIRST_ROWS,
        "charts": charts,
        "summary": summary,
        "wording": wording,
        "Label": wording.Label,
        "ReasonKind": ReasonKind,
        "Gap": Gap,
        "Verdict": Verdict,
    }
    environment.filters |= {each.__name__: each for each in _FILTERS} | {"verbatim": _verbatim}
    environment.tests["in_regressions"] = lambda package: diff and diff.is_regression(package)
    return environment


def _as_text(value: object) -> object:
    if type(value) is int:
        return f"{value:,}"
    return printable(value) if type(value) is str else value


def _verbatim(text: str) -> Markup:
    """A patch applies only if it keeps its tabs and the ends of its lines."""
    return Markup(str(escape(text.encode(errors="replace").decode())).replace("\r", "&#13;"))


def _script(*names: str) -> _Script:
    text = "".join(map(_asset, names))
    return _Script(Markup(text), base64.b64encode(hashlib.sha256(text.encode()).digest()).decode())


def _asset(name: str) -> str:
    return (files("closurescan.report.site") / "templates" / name).read_text(encoding="utf-8")
