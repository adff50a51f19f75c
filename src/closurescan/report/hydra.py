"""The output of a check derivation, in the form that Hydra publishes."""

import os

from closurescan.history.diff import Diff
from closurescan.history.public import Publisher
from closurescan.model.findings import Verdict
from closurescan.model.results import PackageResult
from closurescan.model.runs import Run, RunInfo
from closurescan.report.files import write_whole
from closurescan.report.site.pages import write_site
from closurescan.report.site.report import Report


def write_products(output: str, result: PackageResult, *, failed: bool) -> None:
    time = "1970-01-01T00:00:00.000Z"  # A build must not depend on the clock.
    counts = {str(result.verdict): 1}
    info = RunInfo(
        result.outputs[0],
        time,
        label=result.name,
        finished=time,
        sets=(result.target,),
        counts=counts,
    )
    diff = Publisher().diff(Diff(None, Run(info, (result,))))
    write_site(f"{output}/report", {None: Report(diff)})

    metrics = {str(verdict): int(verdict is result.verdict) for verdict in Verdict}
    metrics |= {"findings": len(result.open_findings), "notes": len(result.notes)}
    products = f"report html {output}/report index.html\nfile json {output}/report/run.json\n"
    support = f"{output}/nix-support"
    os.makedirs(support, exist_ok=True)
    write_whole(f"{support}/hydra-build-products", products)
    write_whole(f"{support}/hydra-metrics", "".join(f"{k} {v}\n" for k, v in metrics.items()))
    if failed:
        write_whole(f"{support}/failed", "")
