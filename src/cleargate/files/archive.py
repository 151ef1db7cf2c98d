"""Zip files, which XLSX workbooks are too, opened only if they unpack to a sane size."""

import zipfile
from pathlib import Path
from typing import IO

from cleargate import limits
from cleargate.errors import InputError

_HARMLESS = 10 * limits.MB  # a small file may well pack better than the ratio allows


def open_zip(file: Path | IO[bytes], where: str) -> zipfile.ZipFile:
    """Python reads no more of a member than its stated size, so the stated sizes are a bound."""
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise damaged(where) from None
    members = archive.infolist()
    size = sum(member.file_size for member in members)
    packed = sum(member.compress_size for member in members)
    fix = "Unpack it yourself, or export the data as CSV."
    if size > limits.ZIP_BYTES:
        most = limits.ZIP_BYTES // limits.MB
        cause = f"it unpacks to {size // limits.MB:,} MB; the limit is {most:,} MB."
    elif size > max(_HARMLESS, packed * limits.ZIP_RATIO):
        cause = f"it unpacks to {size // max(packed, 1):,} times its size; "
        cause += f"the limit is {limits.ZIP_RATIO}."
    elif any(member.flag_bits & 1 for member in members):
        cause = "it is protected by a password."
    else:
        return archive
    archive.close()
    raise InputError(cause, fix, where)


def damaged(where: str) -> InputError:
    return InputError("the file is damaged or cut short.", "Download or export it again.", where)
