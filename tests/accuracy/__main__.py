"""Holds closurescan against real imports. Usage: python -m tests.accuracy DIR [CHECK]..."""

import json
import re
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from closurescan.model.triggers import Trigger
from tests.accuracy.bumps import bumps
from tests.accuracy.by_design import by_design
from tests.accuracy.worlds import WORLDS, RealSet, host_of
from tests.support.cli import closurescan_cli

# The words in which an import dies for want of a native library.
_NATIVE = re.compile(r"\.so\b|undefined symbol|(?i:librar(?:y|ies)\b)|find lib")


def cli(real, home, *arguments):
    homes = {"XDG_CACHE_HOME": f"{home}/cache", "XDG_DATA_HOME": f"{home}/data"}
    return closurescan_cli(*arguments, "--json", env=real.env | homes).json


def scans(real, home, *flags):
    """Returns the disagreements."""
    observed, wrong = json.loads((real.root / "observed.json").read_text()), []
    for world, arguments in WORLDS.items():
        python, outputs = real.built(arguments)
        swept = cli(real, home, "sweep", "python3Packages", *arguments, *flags, "--label", world)
        counts = Counter()
        for result in (p for p in swept["packages"] if p["target"] in outputs):
            failing, package = observed[world][result["target"]], outputs[result["target"]]
            if host := host_of(result):
                package = outputs[host]
                failing = {m: real.error_of(python, package, f"import {m}") for m in failing}
                counts["of them beside a host"] += 1
            errors = " ".join(filter(None, failing.values()))
            reproduce = partial(real.error_of, python, package)
            outcome = _outcome(result, errors, reproduce, is_modelled=bool(flags))
            counts[outcome] += 1
            if outcome.isupper():
                told = result["reason"] or [
                    (f["kind"], f["soname"], f["imports"]) for f in result["findings"]
                ]
                wrong.append(f"{outcome} in {world}: {result['target']}: {told} {errors[-200:]!r}")
        print(
            f"{' '.join([world, *flags])}: {len(outputs)} packages;",
            ", ".join(f"{n} {what}" for what, n in counts.most_common()),
        )
    return wrong


def model(real, home):
    return scans(real, home, "--no-run")


def _outcome(result, errors, reproduce, *, is_modelled):
    """Disagreements are in capitals. The model answers only for failures to load a library."""
    verdict = result["verdict"]
    if errors and verdict == "broken":
        return "failures to load found" if _NATIVE.search(errors) else "other failures found"
    if errors and verdict == "unknown" and not _NATIVE.search(errors):
        return "other failures unknown"
    if errors and verdict == "unknown" and is_modelled:
        return "failures to load unknown"
    if errors:
        return (
            f"other failures {verdict}" if is_modelled and not _NATIVE.search(errors) else "MISSED"
        )
    if verdict == "at-risk":
        is_real = all(reproduce(Trigger(**f["trigger"]).python_code) for f in result["findings"])
        return "risks that reproduce" if is_real else "FALSE ALARM"
    if verdict == "unknown":
        return "working but unknown" if is_modelled else "UNKNOWN"
    return "rightly ok" if verdict == "ok" else "FALSE ALARM"


def rehearsal(real, home):
    """Rehearse holding a dozen packages back, on the binaries of the default world."""
    held = (*WORLDS["held back"], "python3Packages")
    before, after = (
        cli(real, home, "sweep", *given, "--label", n)
        for n, given in (("a", held[-1:]), ("b", held))
    )
    foreseen = cli(real, home, "forecast", *held, "--argstr", "rebuild", "x", "--like", "a")
    known = {p["target"] for p in before["packages"] if p["findings"]}
    failing = {p["target"] for p in after["packages"] if p["findings"]} - known
    named = {
        p["target"] for p in foreseen["packages"] if (p["forecast"] or {}).get("causes")
    } - known
    print(f"rehearsal: {len(failing)} newly fail once built, and it names {len(named)}")
    # A rehearsal brings no host.
    failing -= {p["target"] for p in after["packages"] if "imported beside" in str(p["notes"])}
    extra = sorted(named - failing) if len(named - failing) > len(failing) / 10 else []
    return [
        *(f"MISSED by the rehearsal: {t}" for t in failing - named),
        *(f"FALSE ALARM: {t}" for t in extra),
    ]


def repair(real, home):
    """Cure the package that has the most causes."""
    held = WORLDS["held back"]
    failing = [
        p["target"]
        for p in cli(real, home, "sweep", "python3Packages", *held)["packages"]
        if p["verdict"] == "at-risk"
    ]
    forecasts = cli(real, home, "forecast", *failing, *held)["packages"]
    target = max(forecasts, key=lambda p: len(p["forecast"]["causes"]))["target"]
    fixed = cli(real, home, "fix", target, *held, "--build")
    print(
        f"fix {target}: cured {[cause['attribute'] for cause in fixed['cured']]}, proof {fixed['proof']}"
    )
    return [] if fixed["proof"] == "built" else [f"NOT CURED: {target}: {fixed['unfixed']}"]


CHECKS = {
    "scans": scans,
    "by-design": by_design,
    "model": model,
    "rehearsal": rehearsal,
    "repair": repair,
    "bumps": bumps,
}


def main():
    real = RealSet(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory(dir=real.root) as home:
        wrong = [line for name in sys.argv[2:] or CHECKS for line in CHECKS[name](real, home)]
    print(*wrong or ["no misses and no false alarms"], sep="\n")
    sys.exit(bool(wrong))


main()
