"""Writing a file whole or not at all."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from sepset.runtime.errors import FormatError

PathLike: TypeAlias = str | os.PathLike[str]


def cause_of(error: Exception) -> object:
    """An error's own words, without the number and the path that the system adds."""
    return getattr(error, "strerror", None) or error


def write_error(target: object, error: Exception) -> FormatError:
    """The error for any output that fails."""
    return FormatError(f"{target}: cannot be written: {cause_of(error)}")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a path to write in a folder of its own. Only a whole file then takes the place of `path`.

    An old file keeps its owner and permissions, and a read-only one is refused. A pipe or a device is
    written to.
    """
    from tempfile import TemporaryDirectory

    try:
        old = writable_status(Path(path))
        is_stream = old is not None and not stat.S_ISREG(old.st_mode)
        target = Path(path) if is_stream else Path(path).resolve()
        with TemporaryDirectory(dir=None if is_stream else target.parent, prefix=".sepset-") as folder:
            draft = Path(folder, Path(path).name)
            yield draft
            if is_stream:
                with draft.open("rb") as source, target.open("wb") as stream:
                    _copy(source, stream)
            else:
                _put_in_place(draft, target, old)
    except OSError as error:
        raise write_error(path, error) from None


def writable_status(path: Path) -> os.stat_result | None:
    """A file's status, or None if it is missing. Raises if it is read-only, which a rename would ignore."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise OSError("it is a folder")
    if not (status.st_mode & 0o222 and os.access(path, os.W_OK)):  # To `access`, root may write anything.
        raise OSError("it is read-only")
    return status


def _put_in_place(draft: Path, target: Path, old: os.stat_result | None) -> None:
    from shutil import copystat

    with draft.open("r+b") as file:
        os.fsync(file.fileno())  # Or a crash could leave an empty file where the old one was.
    try:
        if old is not None:
            copystat(target, draft)
            os.utime(draft)
            if (old.st_uid, old.st_gid) != ((new := draft.stat()).st_uid, new.st_gid):
                os.chown(draft, old.st_uid, old.st_gid)
        draft.replace(target)
    except OSError as error:
        # Only root may give a file away, and a file that is mounted into a container cannot be renamed over.
        if old is None or error.errno not in (errno.EPERM, errno.EINVAL, errno.EBUSY):
            raise
        _overwrite(draft, target)


def _overwrite(draft: Path, target: Path) -> None:
    """Copy `draft` over `target` in place. The extra length goes first, so a full disk loses nothing."""
    size = target.stat().st_size
    with draft.open("rb") as source:
        try:
            with target.open("ab") as file:
                source.seek(size)
                _copy(source, file)
        except OSError:
            os.truncate(target, size)
            raise
        with target.open("r+b") as file:
            source.seek(0)
            _copy(source, file)
            file.truncate()
            os.fsync(file.fileno())


def _copy(source: BinaryIO, target: BinaryIO) -> None:
    from shutil import copyfileobj  # It imports every compressor, which a script that only reads never needs.

    copyfileobj(source, target)
