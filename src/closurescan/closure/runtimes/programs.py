"""The programs that every machine has on PATH, so that no package depends on them."""

EVERYDAY_PROGRAMS = frozenset(
    """awk bash cat cut env find getconf grep head hostname id ls lscpu nproc ps sed sh tr uname
    which whoami""".split()  # noqa: SIM905
)
