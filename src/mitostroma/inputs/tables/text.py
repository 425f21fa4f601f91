"""Reading a user's text file, within a size limit."""

from pathlib import Path

from mitostroma.errors import InputError

MB = 1_000_000


def read_bytes(path: Path, *, max_mb: int) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"{path}: no such file. Check the path.")
        if (size := path.stat().st_size) > max_mb * MB:
            raise InputError(
                f"{path}: the file is too large, {size / MB:,.0f} MB against a limit of {max_mb} MB. "
                "Split it into smaller files."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check its permissions.") from error


def read_text(path: Path, *, max_mb: int) -> str:
    remedy = 'Save it again as UTF-8 (in a spreadsheet: "CSV UTF-8" or .xlsx).'
    try:
        text = read_bytes(path, max_mb=max_mb).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: the text's encoding is not UTF-8. {remedy}") from error
    if "\0" in text:
        raise InputError(f"{path}: holds binary data, or its encoding is not UTF-8. {remedy}")
    return text
