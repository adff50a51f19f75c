"""Which BLAS serves a library, told by symbols: nixpkgs calls every one libblas.so.3."""

import re
from collections.abc import Sequence

from closurescan.closure.store.view import View
from closurescan.loader.objects import Mapped, breadth_first
from closurescan.model.inspection import Blas

# Builds for 64-bit integers, and those in wheels, add a suffix or a prefix to every name.
_MATRIX_PRODUCT = re.compile(r"(?P<prefix>[a-z]+_)??(?:dgemm_|cblas_dgemm)(?:_?64_?)?")
_MARKS = {
    "FlexiBLAS": ["flexiblas_switch"],
    "MKL": ["MKL_Get_Version", "mkl_get_version", "mkl_serv_", "mkl_blas_"],
    "OpenBLAS": ["openblas_get_config", "openblas_get_num_threads", "openblas_set_num_threads"],
    "BLIS": ["bli_info_get_version_str"],
    "ATLAS": ["ATL_buildinfo"],
}


class BlasFinder:
    """Tells which BLAS a library gets."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._products: dict[str, list[str]] = {}

    def blas_of(self, library: Mapped, scope: Sequence[Mapped]) -> Blas | None:
        """`scope` is in the order of symbol lookup, where an earlier BLAS displaces its own."""
        provider = self._serving(breadth_first([library]), scope)
        if provider is None:
            wanted = (ref.name for ref in self._view.symbols(library.path).references)
            return Blas(None, None) if any(map(_MATRIX_PRODUCT.fullmatch, wanted)) else None
        # Some are shims, which hand each call on by its symbol or to a library of their own.
        if not self._maker_of(provider):
            provider = self._serving(breadth_first([provider])[1:], scope) or provider
        makers = map(self._maker_of, breadth_first([provider]))
        return Blas(next(filter(None, makers), None), provider.entry.path)

    def _serving(self, linked: Sequence[Mapped], scope: Sequence[Mapped]) -> Mapped | None:
        names = set(next(filter(None, map(self._products_of, linked)), ()))
        return next((m for m in scope if names and names.intersection(self._products_of(m))), None)

    def _products_of(self, mapped: Mapped) -> list[str]:
        if mapped.path not in self._products:
            names = self._view.symbols(mapped.path).defined_names("dgemm")
            matches = filter(None, map(_MATRIX_PRODUCT.fullmatch, names))
            # Under a prefix it may be anyone's wrapper.
            self._products[mapped.path] = [
                found[0] for found in matches if not found["prefix"] or self._maker_of(mapped)
            ]
        return self._products[mapped.path]

    def _maker_of(self, mapped: Mapped) -> str | None:
        defined = self._view.symbols(mapped.path).defined_names
        return next((name for name, marks in _MARKS.items() if any(map(defined, marks))), None)
