"""What the bot says to each command. Chat text is only ever compared with names in the history."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from urllib.parse import quote

from closurescan.history.causes import Cause, cause_id
from closurescan.history.diff import has_only_outlook
from closurescan.history.grouping import causes_of
from closurescan.history.history import History
from closurescan.history.public import PublicRun, Publisher
from closurescan.history.triage import Mute, Triage
from closurescan.model.findings import Finding, Verdict
from closurescan.model.results import PackageResult
from closurescan.model.runs import attribute_of
from closurescan.model.text import clipped, counted, printable
from closurescan.report import wording
from closurescan.report.addresses import Addresses, package_page
from closurescan.report.forecasts import cause_words, forecast_headline
from closurescan.report.matrix.descriptions import EXPOSED, culprit_names, described
from closurescan.report.matrix.messages import Paragraph, bold, code, joined, link
from closurescan.report.matrix.settings import MatrixSettings
from closurescan.report.runs import reach
from closurescan.scanner.diagnosis.explain import from_text_alone
from closurescan.scanner.diagnosis.fixes import with_fix
from closurescan.scanner.diagnosis.logs import errors_in_text

Answer = list[Paragraph]
_SHOWN = 5
_MUTE = re.compile(
    r"(?:(?P<subject>\S+)\s+)?until\s+(?P<day>[^\s:,]+)[\s:,]*(?P<reason>.*)", re.DOTALL
)
_HELP = {
    "status": "the last run, and its causes",
    "why ATTR": "why a package fails",
    "mine": "what fails among your packages, or because of them",
    "explain TEXT": "what a pasted error means",
    "claim ATTR": "say that you are on its cause, which stops pings; unclaim undoes it",
    "mute ATTR until YYYY-MM-DD REASON": "no pings for its cause until then; unmute undoes it",
    "optout": "never ping me; optin undoes it",
}


class NotUnderstoodError(Exception):
    """Worth saying only to somebody who was talking to the bot."""


@dataclass(frozen=True)
class Request:
    """What somebody has asked the bot."""

    sender: str
    argument: str
    thread_cause: str | None  # the cause whose thread it was said in
    power_level: Callable[[], float]


class Commands:
    """Answers each command from the public copy of one configuration's latest run."""

    def __init__(
        self,
        history: History,
        settings: MatrixSettings,
        addresses: Addresses,
        publisher: Publisher,
        configuration: str | None,
    ) -> None:
        """Answers from the latest run of a configuration, or with None from the latest of all."""
        self._configuration = configuration
        self._history = history
        self._publisher = publisher
        self._settings = settings
        self._addresses = addresses
        self._triage = Triage(history.database)
        self._loaded: tuple[PublicRun, list[Cause]] | None = None

    def answer(self, name: str, request: Request) -> Answer:
        plain: dict[str, Callable[[], Answer]] = {
            "help": lambda: [
                [code(f"!closurescan {use}"), f": {what}"] for use, what in _HELP.items()
            ],
            "status": self._status,
            "mine": lambda: self._mine(request.sender),
            "optout": lambda: self._opt(request.sender, out=True),
            "optin": lambda: self._opt(request.sender, out=False),
        }
        with_argument = {
            "why": self._why,
            "explain": self._explain,
            "claim": self._claim,
            "unclaim": self._unclaim,
            "mute": self._mute,
            "unmute": self._unmute,
        }
        if name in plain and not request.argument:
            return plain[name]()
        if name in with_argument:
            return with_argument[name](request)
        raise NotUnderstoodError("I do not know that command. Try: !closurescan help")

    def _latest(self) -> tuple[PublicRun, list[Cause]]:
        info = self._history.latest_of(self._configuration)
        if self._loaded is None or self._loaded[0].info.uid != info.uid:
            run = self._publisher.run(self._history.load(info))
            # An attribute that has no maintainers from an earlier night may never have evaluated.
            causes = [c for c in causes_of(run) if c.complaint is None or c.maintainers]
            self._loaded = run, causes
        return self._loaded

    def _status(self) -> Answer:
        run, causes = self._latest()
        answer: Answer = [
            [bold(run.info.name), f" ({(run.info.finished or '')[:10]}): {run.info.tally}."]
        ]
        if failed := self._history.failed_since(self._history.latest_of(self._configuration)):
            answer.append([f"A later sweep, {failed.name}, did not finish."])
        answer += self._cause_lines("", causes)
        url = self._addresses.on_site("index.html")
        return [*answer, [link(url)] if url else []]

    def _cause_line(self, cause: Cause) -> Paragraph:
        claim, mute = cause.entry_in(self._triage.claims()), cause.entry_in(self._triage.mutes())
        claimed = f"; claimed by {claim}" if claim else ""
        muted = f"; muted until {mute.until}: {mute.reason}" if mute else ""
        return [
            bold(cause.title),
            " (",
            code(cause.id),
            f") affects {reach(cause)}{claimed}{muted}",
        ]

    def _why(self, request: Request) -> Answer:
        if not request.argument or any(request.argument in c.ids for c in self._latest()[1]):
            (cause, *_) = self._causes(request.argument, request)
            return [self._cause_line(cause), *described(cause, self._addresses)]
        package = self._package(request.argument)
        reason = f" ({package.reason})" if package.reason else ""
        basis = f" That is based on {wording.basis_words(package)}." if package.basis else ""
        state = f" is {package.verdict}{reason}.{basis}"
        answer: Answer = [[code(attribute_of(package.target)), state]]
        if package.forecast and package.is_exposed:
            answer.append([f"Forecast, not a verdict: {forecast_headline(package.forecast)}."])
            answer += (["cause: ", cause_words(c)] for c in package.forecast.causes[:_SHOWN])
        for first, *alike in wording.by_provider(package.findings)[:2]:
            answer += _finding(first, alike)
        answer += (
            ["It brings in ", *self._cause_line(c)] for c in self._brought_by(package)[:_SHOWN]
        )
        url = (
            self._addresses.on_site(package_page(package.target))
            if package.verdict.failing or package.is_exposed
            else None
        )
        return [*answer, [link(url)] if url else []]

    def _mine(self, user: str) -> Answer:
        run, causes = self._latest()
        people = {m for p in run.packages for m in p.maintainers if m.matrix == user}
        mine = [p for p in run.packages if not p.alias_of and people.intersection(p.maintainers)]
        yours = [cause for cause in causes if any(m.matrix == user for m in cause.maintainers)]
        if not mine and not yours:
            return [[f"No package in {run.info.name} has {user} among its maintainers."]]
        answer = self._cause_lines("Yours to fix: ", yours)
        for state in (Verdict.BROKEN, Verdict.AT_RISK, EXPOSED, Verdict.UNKNOWN):
            if names := [code(attribute_of(p.target)) for p in mine if _state_of(p) == state]:
                answer.append([f"{state.capitalize()}: ", *joined(names)])
        if not answer:
            state = "ok, or forecast to be clear," if any(p.forecast for p in mine) else "ok"
            return [[f"All {len(mine):,} of your packages are {state} in {run.info.name}."]]
        targets = {package.target for package in mine}
        others = [c for c in causes if c not in yours and not targets.isdisjoint(c.targets)]
        handle = min((person.handle for person in people), default=None)
        url = handle and self._addresses.on_site(f"index.html#all?maintainer={quote(handle)}")
        return [*answer, *self._cause_lines("Because of: ", others), [link(url)] if url else []]

    def _cause_lines(self, prefix: str, causes: list[Cause]) -> Answer:
        lines: Answer = [[prefix, *self._cause_line(cause)] for cause in causes[:_SHOWN]]
        more = len(causes) - _SHOWN
        return [*lines, *[[f"And {counted(more, 'more cause')}."]] * (more > 0)]

    def _explain(self, request: Request) -> Answer:
        log = errors_in_text(request.argument)
        findings = [with_fix(from_text_alone(error)) for error in log.errors[:3]]
        if not findings:
            raise NotUnderstoodError("I see no failed import, crash or loader error in that.")
        answer = [line for finding in findings for line in _finding(finding, [])]
        has_run = any(info.finished for info in self._history.runs())
        for cause in self._latest()[1] if has_run else ():
            if cause.id in map(cause_id, findings):
                culprits = joined(
                    [code(attribute_of(name)) for name in culprit_names(cause)], _SHOWN
                )
                answer.append(
                    ["This is known: ", *self._cause_line(cause), ". Brought by ", *culprits]
                )
        return answer

    def _claim(self, request: Request) -> Answer:
        causes = self._causes(request.argument, request)
        for cause in causes:
            self._triage.set_claim(cause.id, request.sender)
        return list(map(self._cause_line, causes))

    def _unclaim(self, request: Request) -> Answer:
        causes, claims = self._causes(request.argument, request), self._triage.claims()
        is_anothers = any(cause.entry_in(claims) not in (None, request.sender) for cause in causes)
        if is_anothers and (refusal := self._refusal(request, "Undoing another's claim")):
            return refusal
        for key in (key for cause in causes for key in cause.ids):
            self._triage.set_claim(key, None)
        return list(map(self._cause_line, causes))

    def _mute(self, request: Request) -> Answer:
        given = _MUTE.fullmatch(request.argument)
        if given is None:
            raise NotUnderstoodError("Say: mute ATTR until YYYY-MM-DD REASON")
        causes = self._causes(given["subject"] or "", request)
        try:
            until = date.fromisoformat(given["day"])
        except ValueError:
            return [["Write the date as YYYY-MM-DD."]]
        reason = clipped(printable(given["reason"].removeprefix("because ").strip()), 300)
        if until < date.today() or not reason:
            return [["A mute needs a date that has not passed, and after it a reason."]]
        return self._set_mute(request, causes, Mute(request.sender, until.isoformat(), reason))

    def _unmute(self, request: Request) -> Answer:
        return self._set_mute(request, self._causes(request.argument, request), None)

    def _set_mute(self, request: Request, causes: list[Cause], mute: Mute | None) -> Answer:
        if refusal := self._refusal(request, "Muting and unmuting"):
            return refusal
        for cause in causes:
            for key in cause.ids:
                self._triage.set_mute(key, None)
            self._triage.set_mute(cause.id, mute)
        return list(map(self._cause_line, causes))

    def _refusal(self, request: Request, action: str) -> Answer:
        needed = self._settings.mute_power_level
        return [[f"{action} needs power level {needed}."]] if request.power_level() < needed else []

    def _opt(self, user: str, *, out: bool) -> Answer:
        self._triage.set_opt_out(user, opted_out=out)
        return [[f"I will {'not ' * out}ping {user}."]]

    def _causes(self, subject: str, request: Request) -> list[Cause]:
        """Those that a cause's id, a package, or else the thread, stands for."""
        causes = self._latest()[1]
        if named := [cause for cause in causes if (subject or request.thread_cause) in cause.ids]:
            return named
        if not subject:
            raise NotUnderstoodError("Name a package or a cause, or say it in the cause's thread.")
        package = self._package(subject)
        target = package.alias_of or package.target
        related = self._brought_by(package) or [
            cause for cause in causes if target in cause.targets
        ]
        if not related:
            raise NotUnderstoodError(f"Nothing fails in {attribute_of(target)}, or because of it.")
        return related[:_SHOWN]

    def _brought_by(self, package: PackageResult) -> list[Cause]:
        target = package.alias_of or package.target
        return [c for c in self._latest()[1] if target in culprit_names(c)]

    def _package(self, text: str) -> PackageResult:
        run = self._latest()[0]
        wanted = text.strip("`'\"?")[:200]
        by_name = {name: p for p in run.packages for name in attribute_of(p.target).split(".")[1:2]}
        by_name |= {attribute_of(package.target): package for package in run.packages}
        if wanted not in by_name:
            close = difflib.get_close_matches(wanted, by_name, n=1)
            advice = f" Did you mean {close[0]}?" if close else ""
            raise NotUnderstoodError(f"There is no such package in {run.info.name}.{advice}")
        return by_name[wanted]


def _state_of(package: PackageResult) -> str | None:
    if package.verdict is Verdict.UNKNOWN and package.is_exposed:
        return EXPOSED
    return None if has_only_outlook(package) else package.verdict


def _finding(finding: Finding, alike: list[Finding]) -> Answer:
    rows = wording.rows(finding, alike)
    lines = ([f"{label}: ", code(text) if label == "try" else text] for label, text in rows)
    return [[bold(wording.headline(finding))], *lines]
