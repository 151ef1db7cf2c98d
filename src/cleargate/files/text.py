"""Text files, in whatever encoding an editor or a spreadsheet chose."""

import codecs
import os
import tempfile
from pathlib import Path

from cleargate import limits
from cleargate.errors import InputError, suggest

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def encoding_of(head: bytes) -> str:
    """The encoding of a file that starts with these bytes, which may end mid-character."""
    for mark, name in _MARKS:
        if head.startswith(mark):
            return name
    start = head[:512]
    if start.count(0) * 4 > len(start):
        return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        # Windows-1252 text practically never forms a valid UTF-8 sequence. A file that has both is
        # damaged UTF-8, and reading it as Windows-1252 would garble it in silence.
        if head.decode("utf-8", "ignore").isascii():
            return "cp1252"
    return "utf-8"


def read_bytes(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > limits.FILE_BYTES:
            raise InputError(
                f"the file has {size // limits.MB} MB; "
                f"the limit is {limits.FILE_BYTES // limits.MB} MB.",
                "Split it into smaller files.",
                path,
            )
        return path.read_bytes()
    except FileNotFoundError:
        beside = [one.name for one in path.parent.glob("[!.]*")]
        fix = suggest(path.name, beside) if beside else "Check the path."
        raise InputError("no such file.", fix, path) from None
    except OSError as error:
        fix = "Name a file that you may read."
        raise InputError(f"cannot be read: {error.strerror}.", fix, path) from None


def read_text(path: Path) -> str:
    """The file's text, with no byte-order mark and with `\\n` line ends."""
    data = read_bytes(path)
    encoding = encoding_of(data + b"\n")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is not valid {encoding.removesuffix('-sig').upper()} text."
        raise InputError(cause, "Save the file as UTF-8.", path) from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def write_whole(path: Path, data: bytes, *, replace: bool = True) -> None:
    """Write a file that appears whole or not at all, even on a full disk or in a crash.

    Without `replace`, raises FileExistsError for all but the first of any number of writers.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else os.link)(draft, path)


def write_output(path: Path, content: str | bytes) -> None:
    """Write a file that a user asked for. It may be a link, or a device such as /dev/stdout."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)
        else:
            write_whole(path.resolve(), data)
    except OSError as error:
        fix = "Name a file in a folder that you may write to, and that has room."
        raise InputError(f"cannot be written: {error.strerror}.", fix, path) from None
