"""The one DICOM attribute that tells which files of a folder belong to the same slide."""

import struct
from pathlib import Path

_SERIES_INSTANCE_UID = (0x0020, 0x000E)
_DELIMITER_GROUP, _ITEM = 0xFFFE, 0xE000
_UNDEFINED_LENGTH = 0xFFFFFFFF
_LONG_FORMS = {b"OB", b"OD", b"OF", b"OL", b"OV", b"OW", b"SQ", b"SV", b"UC", b"UN", b"UR", b"UT", b"UV"}
_PREAMBLE_BYTES = 132


def series_uid(path: Path) -> bytes | None:
    """Walk the little-endian data set up to its own Series Instance UID, past those nested in references.

    OpenSlide would tell too, but only by opening every file of the folder for each one.
    """
    depth = 0
    with path.open("rb") as file:
        file.seek(_PREAMBLE_BYTES)
        while len(header := file.read(8)) == 8:
            group, element, form, length = struct.unpack("<HH2sH", header)
            if group == _DELIMITER_GROUP or not (form.isalpha() and form.isupper()):
                length = int.from_bytes(header[4:], "little")
            elif form in _LONG_FORMS:
                length = int.from_bytes(file.read(4), "little")
            if depth == 0 and (group, element) >= _SERIES_INSTANCE_UID:
                return file.read(min(length, 64)) if (group, element) == _SERIES_INSTANCE_UID else None
            if length == _UNDEFINED_LENGTH:
                depth += 1
            elif group == _DELIMITER_GROUP and element != _ITEM:
                depth -= 1
            else:
                file.seek(length, 1)
    return None
