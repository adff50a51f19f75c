"""Limits on what is read, each far above real use. docs/limits.md lists them for users."""

MIB = 1 << 20

# ELF files
ELF_TABLE_BYTES = 512 * MIB
ELF_TABLE_ENTRIES = 16_384  # dynamic entries, and versions needed or defined
ELF_STRING_BYTES = MIB
ELF_SEARCHED_BYTES = 16 * MIB  # of read-only data, in search of module names
GPU_CODE_HEADERS = 1_000_000

# Trees, archives and binary caches
TREE_DEPTH = 128
TREE_ENTRIES = 2_000_000
NAME_BYTES = 4096
SYMLINK_HOPS = 40  # as Linux
NARINFO_BYTES = 8 * MIB
PROVIDER_SEARCH_BYTES = 256 * MIB  # of packages that are opened in search of a missing module
WHEEL_BYTES = 64 << 30

# Scripts and Python
TEXT_BYTES = 16 * MIB
SCRIPT_BYTES = MIB  # of a shell wrapper
SOURCE_BYTES = 64 * MIB
WRAPPER_DEPTH = 32
SHELL_NESTING = 32
SCRIPT_CALLS = 10_000  # different commands that one program starts through scripts
VALUE_CHARACTERS = MIB  # of a shell variable
IMPORT_DEPTH = 200  # imports under way; Python itself gives up sooner

# Each import that is run
RUN_MEMORY_BYTES = 4096 * MIB  # of all its processes together
RUN_SETUP_SECONDS = 600  # to make its sandbox
RUN_PROCESSES = 256
RUN_THREADS = 4096
RUN_WRITTEN_BYTES = 512 * MIB  # in each of its two writable folders
RUN_WRITTEN_FILES = 100_000
RUN_TRACE_BYTES = 16 * MIB
START_IDLE_SECONDS = 0.6  # A program that has done nothing for this long has started.
START_CPU_SECONDS = 6  # So has one that has computed for this long.
RUNS_TO_FIND_LIBRARIES = 8  # further runs, each with the libraries that the last one missed

# Subprocesses and logs
BUILD_FLAGS = 10_000
ERROR_CHARACTERS = 20_000  # of a message of Nix
OUTPUT_BYTES = 512 * MIB
