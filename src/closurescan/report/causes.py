"""A cause or a pin in words, the same for the terminal, comments, the site and Matrix."""

from collections.abc import Callable, Sequence

from closurescan.history.causes import Cause, name_of_pin
from closurescan.model.findings import Verdict
from closurescan.model.forecasts import ForecastCause, Meeting
from closurescan.model.paths import stem_of
from closurescan.model.results import PackageResult
from closurescan.model.runs import attribute_of
from closurescan.model.text import counted, listed
from closurescan.report.wording import import_words

Quote = Callable[[str], str]  # It marks the text that comes from packages.
_UNLIKELY = {
    Meeting.IN_TESTS: "only in its tests",
    Meeting.THROUGH_PROGRAM: "through a program, which may only be executed",
    Meeting.NOT_LINKED: "the binaries at hand do not link this way",
}


def news_title(cause: Cause, quote: Quote = str) -> str:
    """Say what a new cause does, to someone who has never heard of us."""
    if cause.complaint is not None:
        names = [quote(attribute_of(target)) for target in cause.targets]
        return f"Nix can no longer evaluate {listed(names, 1)}"
    if cause.pin:
        return pin_title(cause.pin, quote(name_of_pin(cause.pin)))
    if cause.packages:
        return f"{quote(cause.title)} breaks {counted(len(cause.packages), 'package')}{_blocked(cause)}"
    return f"{quote(cause.title)} keeps packages from being imported together"


def reach(cause: Cause) -> str:
    """`12 packages and 1 sibling conflict`."""
    parts = []
    if cause.packages:
        parts.append(counted(len(cause.packages), "package"))
    if cause.conflicts:
        parts.append(counted(len(cause.conflicts), "sibling conflict"))
    if cause.pin and not cause.blocks:
        return f"{listed(parts)} by forecast"
    return listed(parts) + _blocked(cause)


def _blocked(cause: Cause) -> str:
    return f", and blocks {len(cause.blocks):,} more" if cause.blocks else ""


def harm(packages: Sequence[PackageResult]) -> str:
    """Tell the broken from those at risk, where a count would merge them."""
    at_risk = sum(package.verdict is Verdict.AT_RISK for package in packages)
    return f" ({len(packages) - at_risk:,} broken, {at_risk:,} at risk)" if at_risk else ""


def failing_orders(cause: Cause) -> list[str]:
    """Give the import statement that sets off each of its sibling conflicts."""
    return [import_words(conflict.reproduction) for conflict in cause.conflicts]


def pin_title(pin: ForecastCause, subject: str = "It") -> str:
    """`jaxlib will link the libstdc++ of GCC 11, while the rest has that of GCC 12`."""
    own, rest = pin.links, pin.set_links
    if pin.library == "libstdc++":
        own, rest = f"the libstdc++ of {own}", f"that of {rest}"
    elif pin.library == "libc++":
        rest = f"the libstdc++ of {rest}"
    return f"{subject} will link {own}, while the rest has {rest}"


def pin_words(pin: ForecastCause) -> str:
    """Say who links the other runtime, how, and how many derivations share that."""
    words = f"{pin.attribute or pin.name} links {pin.links}"
    count = len(pin.members)
    if pin.is_stdenv:
        derivations = counted(count, "derivation here is", "derivations here are")
        return f"{words}; {derivations} built with it"
    words += f" ({pin.how})"
    if count > 1:
        words += f"; the same pin reaches {counted(count - 1, 'other derivation')}"
    return words


def route_words(pin: ForecastCause) -> str | None:
    route = " -> ".join(map(stem_of, pin.chain))
    if pin.meets in _UNLIKELY:
        return f"{route} ({_UNLIKELY[pin.meets]})"
    return route if len(pin.chain) > 1 else None


def danger_of(pin: ForecastCause) -> str:
    match pin.library:
        case "libstdc++":
            what, version = "C++ runtime", "GLIBCXX"
        case "glibc":
            what, version = "C library", "GLIBC"
        case "libc++":
            return (
                "These two C++ runtimes name their types differently, so C++ calls between them"
                " fail with `undefined symbol`."
            )
        case _:
            return (
                f"A process can use only one release of {pin.library}, so whatever was made for the"
                " other may fail to import or misbehave."
            )
    return (
        f"A process gets only one {pin.library} (the {what}): the first that is loaded. If that is"
        f" the older one, importing what needs the newer fails with `version {version}_… not found`."
    )
