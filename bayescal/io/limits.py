"""Size limits, far above real use, which turn a runaway file into a quick refusal."""

from pathlib import Path

MIB = 1 << 20
MAX_FILE_BYTES = 8192 * MIB
MAX_WORKBOOK_BYTES = 2048 * MIB
MAX_LINE_CHARACTERS = 4 * MIB
MAX_VALUES = 1_000_000_000
# Real spectra compress about three times, and very repetitive ones thirty.
MAX_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 256 * MIB


def check_file_size(path: Path) -> None:
    size = path.stat().st_size
    if size == 0:
        raise ValueError(f"{path} is empty. Export it again.")
    if size > MAX_FILE_BYTES:
        raise ValueError(
            f"{path} is too large: {size // MIB:,} MiB, and the limit is "
            f"{MAX_FILE_BYTES // MIB:,} MiB. Split it into several files."
        )


def check_expansion(path: Path, expanded_bytes: int, ceiling: int = MAX_FILE_BYTES) -> None:
    limit = min(ceiling, max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size))
    if expanded_bytes > limit:
        raise ValueError(
            f"{path} is too large: it expands past {limit // MIB:,} MiB, the limit for a "
            "compressed file of its size. If it does hold spectra, save them as plain CSV."
        )


def checked_line[T: (str, bytes)](path: Path, line: T) -> T:
    if len(line) >= MAX_LINE_CHARACTERS:
        raise ValueError(
            f"{path} has a line longer than the limit of {MAX_LINE_CHARACTERS:,} characters. "
            "Save one spectrum on each line."
        )
    return line


def check_value_count(source: object, count: int) -> None:
    if count > MAX_VALUES:
        raise ValueError(
            f"{source} is too large: it holds more than {MAX_VALUES:,} values, the limit for "
            "spectra in memory. Read it in parts."
        )
