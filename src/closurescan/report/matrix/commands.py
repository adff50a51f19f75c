"""What the bot says to each command. Chat text is only ever compared with names in the history."""

import difflib
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple
from urllib.parse import quote

from closurescan.history.causes import Cause, cause_id
from closurescan.history.diff import has_only_outlook
from closurescan.history.grouping import causes_of
from closurescan.history.public import PublicRun
from closurescan.history.triage import Mute
from closurescan.model.findings import Finding, Verdict
from closurescan.model.results import PackageResult
from closurescan.model.runs import attribute_of
from closurescan.model.text import clipped, counted, printable
from closurescan.report import wording
from closurescan.report.addresses import package_page
from closurescan.report.causes import pin_words, reach
from closurescan.report.forecasts import forecast_headline
from closurescan.report.matrix.descriptions import EXPOSED, culprit_list, culprit_names, described
from closurescan.report.matrix.messages import Paragraph, bold, code, joined, link
from closurescan.report.matrix.settings import MatrixContext
from closurescan.report.wording import Label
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
    """Its message is worth saying only to somebody who was talking to the bot."""


@dataclass(frozen=True)
class Request:
    """What somebody has asked the bot."""

    sender: str
    argument: str
    thread_cause: str | None  # the cause whose thread it was said in
    power_level: Callable[[], float]


class Commands:
    """Answers a command for each configuration, and once if they all say the same."""

    def __init__(self, context: MatrixContext, configurations: Collection[str] = ()) -> None:
        """`configurations` are those that the nightly file names. By default, all that have run."""
        self._context = context
        self._named = configurations
        self._responders: dict[str | None, _Responder] = {}

    def answer(self, command: str, request: Request) -> Answer:
        names = self._context.history.configurations(self._named)
        answers: dict[str | None, Answer] = {}
        complaints = []
        for name in names:
            if name not in self._responders:
                self._responders[name] = _Responder(self._context, name)
            try:
                answers[name] = self._responders[name].answer(command, request)
            except NotUnderstoodError as complaint:
                complaints.append(complaint)
        if not answers:
            raise complaints[0]
        first = next(iter(answers.values()))
        if all(answers.get(name) == first for name in names):
            return first
        combined: Answer = []
        for name, answer in answers.items():
            combined += [[bold(f"In {name}:")], *answer]
        return combined


class _Night(NamedTuple):
    """The public copy of a run is kept with its causes, until there is a later one."""

    run: PublicRun
    causes: list[Cause]


class _Responder:
    """A responder answers each command from one configuration's latest run."""

    def __init__(self, context: MatrixContext, configuration: str | None) -> None:
        """Without a configuration, the latest run of all is taken."""
        self._context = context
        self._configuration = configuration
        self._addresses = context.addresses.within(configuration)
        self._loaded: _Night | None = None

    def answer(self, command: str, request: Request) -> Answer:
        match command, request.argument:
            case "help", "":
                return [[code(f"!closurescan {use}"), f": {what}"] for use, what in _HELP.items()]
            case "status", "":
                return self._status()
            case "mine", "":
                return self._mine(request.sender)
            case "optout", "":
                self._context.triage.set_opt_out(request.sender, opted_out=True)
                return [[f"I will not ping {request.sender}."]]
            case "optin", "":
                self._context.triage.set_opt_out(request.sender, opted_out=False)
                return [[f"I will ping {request.sender}."]]
            case "why", _:
                return self._why(request)
            case "explain", text:
                return self._explain(text)
            case "claim", _:
                return self._claim(request)
            case "unclaim", _:
                return self._unclaim(request)
            case "mute", _:
                return self._mute(request)
            case "unmute", subject:
                return self._set_mute(request, self._causes(subject, request), None)
        raise NotUnderstoodError("I do not know that command. Try: !closurescan help")

    def _latest(self) -> _Night:
        history = self._context.history
        info = history.latest_of(self._configuration)
        if self._loaded is None or self._loaded.run.info.uid != info.uid:
            run = self._context.publisher.run(history.load(info))
            # An attribute that has no maintainers from an earlier night may never have evaluated.
            causes = [c for c in causes_of(run) if c.complaint is None or c.maintainers]
            self._loaded = _Night(run, causes)
        return self._loaded

    def _status(self) -> Answer:
        run, causes = self._latest()
        history, day = self._context.history, (run.info.finished or "")[:10]
        answer: Answer = [[bold(run.info.name), f" ({day}): {run.info.tally}."]]
        if failed := history.failed_since(history.latest_of(self._configuration)):
            answer.append([f"A later sweep, {failed.name}, did not finish."])
        answer += self._cause_lines("", causes)
        answer.append(link(self._addresses.on_site("index.html")))
        return answer

    def _cause_line(self, cause: Cause) -> Paragraph:
        words = f"affects {reach(cause)}"
        if claim := cause.entry_in(self._context.triage.claims()):
            words += f"; claimed by {claim}"
        if mute := cause.entry_in(self._context.triage.mutes()):
            words += f"; muted until {mute.until}: {mute.reason}"
        return [bold(cause.title), " (", code(cause.id), f") {words}"]

    def _why(self, request: Request) -> Answer:
        subject = request.argument
        if not subject or any(subject in cause.ids for cause in self._latest().causes):
            cause = self._causes(subject, request)[0]
            return [self._cause_line(cause), *described(cause, self._addresses)]
        package = self._package(subject)
        state = f" is {wording.with_aside(package.verdict, package.reason)}."
        if package.basis:
            state += f" That is based on {wording.basis_words(package)}."
        answer: Answer = [[code(attribute_of(package.target)), state]]
        if package.forecast and package.is_exposed:
            answer.append([f"Forecast, not a verdict: {forecast_headline(package.forecast)}."])
            answer += (["cause: ", pin_words(pin)] for pin in package.forecast.causes[:_SHOWN])
        for first, *alike in wording.by_provider(package.findings)[:2]:
            answer += _finding(first, alike)
        for cause in self._brought_by(package)[:_SHOWN]:
            answer.append(["It brings in ", *self._cause_line(cause)])
        if package.verdict.failing or package.is_exposed:
            answer.append(link(self._addresses.on_site(package_page(package.target))))
        return answer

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
        answer += self._cause_lines("Because of: ", others)
        if handle := min((person.handle for person in people), default=None):
            page = f"index.html#all?maintainer={quote(handle)}"
            answer.append(link(self._addresses.on_site(page)))
        return answer

    def _cause_lines(self, prefix: str, causes: list[Cause]) -> Answer:
        lines: Answer = [[prefix, *self._cause_line(cause)] for cause in causes[:_SHOWN]]
        if len(causes) > _SHOWN:
            lines.append([f"And {counted(len(causes) - _SHOWN, 'more cause')}."])
        return lines

    def _explain(self, text: str) -> Answer:
        findings = [with_fix(from_text_alone(error)) for error in errors_in_text(text).errors[:3]]
        if not findings:
            raise NotUnderstoodError("I see no failed import, crash or loader error in that.")
        answer: Answer = []
        for finding in findings:
            answer += _finding(finding, [])
        if not any(info.finished for info in self._context.history.runs()):
            return answer
        for cause in self._latest().causes:
            if cause.id in map(cause_id, findings):
                known = ["This is known: ", *self._cause_line(cause)]
                answer.append([*known, ". Brought by ", *culprit_list(cause, _SHOWN)])
        return answer

    def _claim(self, request: Request) -> Answer:
        causes = self._causes(request.argument, request)
        for cause in causes:
            self._context.triage.set_claim(cause.id, request.sender)
        return list(map(self._cause_line, causes))

    def _unclaim(self, request: Request) -> Answer:
        causes, claims = self._causes(request.argument, request), self._context.triage.claims()
        is_anothers = any(cause.entry_in(claims) not in (None, request.sender) for cause in causes)
        if is_anothers and (refusal := self._refusal(request, "Undoing another's claim")):
            return refusal
        for cause in causes:
            for key in cause.ids:
                self._context.triage.set_claim(key, None)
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

    def _set_mute(self, request: Request, causes: list[Cause], mute: Mute | None) -> Answer:
        if refusal := self._refusal(request, "Muting and unmuting"):
            return refusal
        for cause in causes:
            for key in cause.ids:
                self._context.triage.set_mute(key, None)
            self._context.triage.set_mute(cause.id, mute)
        return list(map(self._cause_line, causes))

    def _refusal(self, request: Request, action: str) -> Answer | None:
        needed = self._context.settings.mute_power_level
        if request.power_level() >= needed:
            return None
        return [[f"{action} needs power level {needed}."]]

    def _causes(self, subject: str, request: Request) -> list[Cause]:
        """Those that a cause's id, a package, or else the thread, stands for."""
        causes = self._latest().causes
        if named := [cause for cause in causes if (subject or request.thread_cause) in cause.ids]:
            return named
        if not subject:
            raise NotUnderstoodError("Name a package or a cause, or say it in the cause's thread.")
        package = self._package(subject)
        target = package.alias_of or package.target
        related = self._brought_by(package) or [c for c in causes if target in c.targets]
        if not related:
            raise NotUnderstoodError(f"Nothing fails in {attribute_of(target)}, or because of it.")
        return related[:_SHOWN]

    def _brought_by(self, package: PackageResult) -> list[Cause]:
        target = package.alias_of or package.target
        return [c for c in self._latest().causes if target in culprit_names(c)]

    def _package(self, text: str) -> PackageResult:
        run = self._latest().run
        wanted = text.strip("`'\"?")[:200]
        by_attribute = {attribute_of(package.target): package for package in run.packages}
        # People leave out the set, and say `jax` for `python3Packages.jax`.
        by_name = {name.split(".")[1]: p for name, p in by_attribute.items() if "." in name}
        by_name |= by_attribute
        if wanted in by_name:
            return by_name[wanted]
        complaint = f"There is no such package in {run.info.name}."
        if close := difflib.get_close_matches(wanted, by_name, n=1):
            complaint += f" Did you mean {close[0]}?"
        raise NotUnderstoodError(complaint)


def _state_of(package: PackageResult) -> str | None:
    if package.verdict is Verdict.UNKNOWN and package.is_exposed:
        return EXPOSED
    if has_only_outlook(package):  # It is forecast to be clear.
        return None
    return package.verdict


def _finding(finding: Finding, alike: list[Finding]) -> Answer:
    rows = wording.rows(finding, alike)
    lines = ([f"{label}: ", code(text) if label is Label.TRY else text] for label, text in rows)
    return [[bold(wording.headline(finding))], *lines]
