"""Made-up runs, for what reads the history."""

import hashlib
import itertools
import uuid
from dataclasses import replace

from closurescan.history.history import History
from closurescan.model.findings import (
    CauseKind,
    Finding,
    FlatFinding,
    Verdict,
)
from closurescan.model.forecasts import Basis, Carrier, ForecastCause, Outlook
from closurescan.model.loading import Kind, Via
from closurescan.model.packages import Maintainer
from closurescan.model.paths import nix32
from closurescan.model.results import Forecast, Link, PackageResult
from closurescan.model.runs import Run, RunInfo
from closurescan.scanner.diagnosis.findings import with_fingerprint
from closurescan.scanner.diagnosis.fixes import with_fix

_nights = itertools.count()


def store_path(name, salt=""):
    return f"/nix/store/{nix32(hashlib.sha1(f'{name}{salt}'.encode()).digest())}-{name}"


def runtime(gcc, salt=""):
    return f"{store_path(f'gcc-{gcc}.3.0-lib', salt)}/lib/libstdc++.so.6"


def output_of(name, salt=""):
    return store_path(f"python3.10-{''.join(filter(str.isalnum, name))}-1.0", salt)


def clash(name, verdict="broken", *, cause="torch", victim="scipy", gcc=11, salt="", **fields):
    flat = FlatFinding(
        Kind.MISSING_VERSION,
        "libstdc++.so.6",
        "GLIBCXX_3.4.30",
        "std::condition_variable::wait(std::unique_lock<std::mutex>&)",
        runtime(gcc, salt),
        f"{output_of(victim, salt)}/lib/python3.10/site-packages/{victim}/_fft.so",
        loaded_by=f"{output_of(cause, salt)}/lib/python3.10/site-packages/{cause}/_C.so",
        imports=(name,),
        severity=Verdict(verdict),
        victim=output_of(victim, salt),
        cause=output_of(cause, salt),
        cause_kind=CauseKind.PACKAGE,
        via=Via.RUNPATH,
        brought_by=(output_of(cause, salt),),
        needs_release="GCC 12",
        gets_release=f"GCC {gcc}",
        reproducer=f"python -c 'import {name}'",
    )
    finding = with_fix(with_fingerprint(Finding.from_flat(flat)))
    return Finding.from_flat(replace(finding.flattened(), **fields))


def package(
    name,
    verdict="ok",
    *,
    by=(),
    links=None,
    needs="GLIBCXX_3.4.29",
    reason=None,
    salt="",
    **finding,
):
    verdict = Verdict(verdict)
    return PackageResult(
        f"python3Packages.{name}",
        verdict,
        tuple(m if isinstance(m, Maintainer) else Maintainer(m, f"@{m}:localhost") for m in by),
        (clash(name, verdict, salt=salt, **finding),) if verdict.failing else (),
        reason=reason or {"unknown": "no cache has it", "skipped": "marked as broken"}.get(verdict),
        basis=Basis.MODEL if verdict.failing or verdict is Verdict.OK else None,
        outputs=(output_of(name, salt),),
        position=f"/src/pkgs/{''.join(filter(str.isalnum, name))}/default.nix:7",
        links=(Link("libstdc++.so.6", runtime(links, salt), f"GCC {links}", needs),)
        if links
        else (),
    )


def by_run(name, verdict="ok", *, is_clash=False, **fields):
    """A package whose imports were run. Unless it has a clash, it fails as only a run shows."""
    raising = {} if is_clash else {"kind": Kind.IMPORT_ERROR, "provider": None, "soname": None}
    return replace(package(name, verdict, confirmed=True, **raising, **fields), basis=Basis.RUN)


def unbuilt_at_risk(name, **fields):
    """A package that is not built, and whose inputs clash."""
    return package(name, "at-risk", reason="it is not built", **fields)


def exposed(name, *, cause="torch", by=()):
    """A package that is not built, and will mix two runtimes."""
    people = tuple(Maintainer(handle, f"@{handle}:localhost") for handle in by)
    departing = ForecastCause(
        name=f"python3.10-{cause}-1.0",
        library="libstdc++",
        links="GCC 11.3.0",
        set_links="GCC 12.2.0",
        how="its stdenv",
        carrier=Carrier.OTHER,
        chain=tuple(dict.fromkeys(f"python3.10-{each}-1.0" for each in (name, cause))),
        derivation=f"{output_of(cause)}.drv",
        attribute=f"python3Packages.{cause}",
        position=f"/src/pkgs/{cause}/default.nix:7",
        maintainers=people,
    )
    return replace(
        package(name, "unknown"), forecast=Forecast(Outlook.EXPOSED, causes=(departing,))
    )


def run(*packages, label=None, conflicts=()):
    night = next(_nights)
    moment = f"{2023 + night // 300}-{1 + night // 25 % 12:02}-{1 + night % 25:02}T02:00:00.000Z"
    info = RunInfo(
        str(uuid.uuid4()),
        moment,
        0,
        label,
        moment,
        None,
        "c0ffee" * 6,
        "/src",
        ("python3Packages",),
    )
    return Run(info, packages, conflicts)


def record(*runs, db=None):
    with History(db and str(db), create=True) as history:
        return [history.add(each) for each in runs]
