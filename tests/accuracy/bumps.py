"""Compiles real C++ extensions with successive GCCs, and predicts each build from the one before."""

import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from closurescan.closure.runtimes.releases import CXX_RUNTIME, certainly_needed, versions_added
from closurescan.closure.store.view import View

GCCS = ((11, 4), (12, 4), (13, 3))
SOURCES = (
    "kiwisolver==1.4.5",
    "ujson==5.10.0",
    "greenlet==3.0.3",
    "marisa-trie==1.2.0",
    "editdistance==0.8.1",
    "pyclipper==1.3.0.post5",
    "fasttext-wheel==0.9.2",
    "hnswlib==0.8.0",
    "annoy==1.17.3",
    "python-crfsuite==0.9.11",
)


def compiled(root, gcc):
    """Returns the folder with the extensions that this GCC builds."""
    tools, site = (root / f"{kind}-{gcc[0]}" for kind in ("gcc", "site"))
    if not tools.exists():
        spec = "gxx_impl_linux-64={}.{}".format(*gcc)
        subprocess.run(
            ["micromamba", "create", "-yq", "-p", tools, "-c", "conda-forge", spec], check=True
        )
    if not site.exists():
        cc, cxx = (f"{tools}/bin/x86_64-conda-linux-gnu-{name}" for name in ("gcc", "g++"))
        env = os.environ | {
            "CC": cc,
            "CXX": cxx,
            "LDSHARED": f"{cxx} -shared",
            "LDCXXSHARED": f"{cxx} -shared",
            "CPPFLAGS": "-include stdint.h",  # GCC 13's headers no longer bring it along.
        }
        names = ",".join(source.partition("=")[0] for source in SOURCES)
        install = (
            "install",
            "-q",
            "--no-deps",
            "--no-cache-dir",
            "--no-binary",
            names,
            "--target",
            site,
        )
        subprocess.run([sys.executable, "-m", "pip", *install, *SOURCES], env=env, check=True)
    return site


def bumps(real, home):
    with ThreadPoolExecutor(2) as pool:
        sites = dict(
            zip(GCCS, pool.map(lambda gcc: compiled(real.root / "bumps", gcc), GCCS), strict=True)
        )
    view, wrong = View(), []
    for earlier, later in pairwise(GCCS):
        added, counts = versions_added(earlier, later), Counter()
        for old in sorted(sites[earlier].rglob("*.so")):
            new = view.facts(str(sites[later] / old.relative_to(sites[earlier])))
            needs_more = not set(added).isdisjoint(new.version_needs.get(CXX_RUNTIME, ()))
            will = certainly_needed(
                added, {each.name for each in view.symbols(str(old)).references}
            )
            said = (
                "will"
                if will
                else "may"
                if CXX_RUNTIME in view.facts(str(old)).needed
                else "will not"
            )
            counts[f"{said}, and {'does' if needs_more else 'does not'}"] += 1
            if (said, needs_more) in (("will", False), ("will not", True)):
                wrong.append(f"WRONG for GCC {later[0]}: {old.name} {said} need a newer version")
        print(
            f"GCC {earlier[0]} to {later[0]}:",
            "; ".join(f"{n} {what}" for what, n in sorted(counts.items())),
        )
    return wrong
