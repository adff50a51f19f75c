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
    document: dict[str, object] = {}
    for change, packages in diff.packages.items():
        document[change.value] = [_as_changed(package, diff) for package in packages]
    document["causes"] = [
        summary_of(cause) | {"changes": diff.what_changed(cause)} for cause in diff.found_causes
    ]
    document["new_conflicts"] = diff.new_conflicts
    document["problems"] = [_as_problem(cause, diff) for cause in news_in(diff)]
    document["coverage"] = diff.coverage
    if diff.review:
        document["covered"] = diff.review.covered
        document["lagging_compilers"] = diff.review.lagging_compilers
    document["old_run"] = diff.old.info if diff.old else None
    document["new_run"] = diff.new.info
    return document


def _as_changed(package: PackageResult, diff: Diff) -> object:
    fields, earlier = encode(package), diff.earlier(package)
    fields["previous_verdict"] = earlier.verdict if earlier else None
    if diff.is_from_cuda(package):
        fields["configuration"] = Configuration.CUDA
    return fields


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
        started = timestamp(datetime.fromisoformat(run.info.started))
        finished = timestamp(datetime.fromisoformat(run.info.finished or ""))
        if document.get("run"):
            uuid.UUID(run.info.uid)
    except FormatError as error:
        raise UsageError(f"cannot import {name}: {error}") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise UsageError(f"cannot import {name}: it is not the JSON of a finished run") from None
    return replace(run, info=replace(run.info, started=started, finished=finished))
