"""A run as one JSON document: what `sweep --json` prints, and what `history import` reads."""

import json
import uuid
from dataclasses import replace
from datetime import datetime

from closurescan.errors import FormatError, UsageError
from closurescan.history.causes import Cause
from closurescan.history.diff import Diff
from closurescan.history.grouping import forecast_causes, found_causes
from closurescan.history.history import now, timestamp
from closurescan.history.news import news_in
from closurescan.model.changes import Configuration
from closurescan.model.codec import SCHEMA_VERSION, decode, encode
from closurescan.model.results import PackageResult
from closurescan.model.runs import Run


def document_of(run: Run) -> dict[str, object]:
    return {
        "packages": run.packages,
        "conflicts": run.conflicts,
        "causes": [summary_of(cause) for cause in found_causes(run)],
        "forecast_causes": [summary_of(cause) for cause in forecast_causes(run.packages)],
    }


def summary_of(cause: Cause) -> dict[str, object]:
    common = {"id": cause.id, "packages": [package.target for package in cause.packages]}
    if cause.pin:
        described = {name: value for name, value in vars(cause.pin).items() if name != "chain"}
        return {**common, **described, "dependants": cause.dependants}
    return {
        **common,
        "title": cause.title,
        "soname": cause.example and cause.example.failure.soname,
        "provider": cause.example and cause.example.failure.provider,
        "brought_by": cause.culprits,
        "maintainers": cause.maintainers,
        "conflicts": len(cause.conflicts),
        "blocks": cause.blocks,
    }


def exported(run: Run) -> dict[str, object]:
    return {"run": run.info, **document_of(run)}


def diff_document(diff: Diff) -> dict[str, object]:
    def described(package: PackageResult) -> object:
        earlier = diff.earlier(package)
        more = {"configuration": Configuration.CUDA} if diff.is_from_cuda(package) else {}
        return encode(package) | {"previous_verdict": earlier.verdict if earlier else None} | more

    lists = {str(change): list(map(described, found)) for change, found in diff.packages.items()}
    causes = [summary_of(c) | {"changes": diff.what_changed(c)} for c in diff.found_causes]
    it = diff.review
    reviewed = {"covered": it.covered, "lagging_compilers": it.lagging_compilers} if it else {}
    runs = {"old_run": diff.old.info if diff.old else None, "new_run": diff.new.info}
    return {
        **lists,
        "causes": causes,
        "new_conflicts": diff.new_conflicts,
        "problems": [_as_problem(cause, diff) for cause in news_in(diff)],
        "coverage": diff.coverage,
        **reviewed,
        **runs,
    }


def _as_problem(cause: Cause, diff: Diff) -> dict[str, object]:
    known = diff.explanation_of(cause.id)
    return {
        "packages": cause.targets,
        "blocks": cause.blocks,
        "error": cause.complaint,
        "finding": cause.example,
        "cause": cause.pin or known.pin,
        "line": known.line,
        "patch": known.patch,
    }


def parse_run(data: bytes, name: str) -> Run:
    try:
        document = json.loads(data)
        schema = document["schema"]
        if schema > SCHEMA_VERSION:
            raise UsageError(f"{name} is from a newer closurescan (schema {schema}): upgrade")
        # The output of `sweep --json` says nothing of the run, so that equal sweeps print alike.
        moment = now()
        info = document.get("run") or {"uid": "", "started": moment, "finished": moment}
        run = decode(Run, {**document, "info": info, "packages": document["packages"]})
        started, finished = (_in_utc(time or "") for time in (run.info.started, run.info.finished))
        if document.get("run"):
            uuid.UUID(run.info.uid)
    except (ValueError, LookupError, TypeError, RecursionError, FormatError) as error:
        why = error if isinstance(error, FormatError) else "it is not the JSON of a finished run"
        raise UsageError(f"cannot import {name}: {why}") from None
    return replace(run, info=replace(run.info, started=started, finished=finished))


def _in_utc(text: str) -> str:
    return timestamp(datetime.fromisoformat(text))
