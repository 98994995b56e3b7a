"""Write a file whole or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from whybox.errors import WhyboxError

PathLike = str | os.PathLike[str]


def check_path(path: object) -> None:
    """Refuse what is no file name."""
    if not isinstance(path, str | os.PathLike):
        raise WhyboxError(f"path is a {type(path).__name__}; pass the name of a file, as text or a Path.")


def check_writable(path: PathLike) -> Path:
    """The file that a path leads to, unless it is plain that none can be written there."""
    check_path(path)
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if os.path.exists(target) and not os.path.isfile(target):
        raise WhyboxError(f"{path} is a folder or a device; give the name of a file.")
    if not os.path.isdir(target.parent):
        raise WhyboxError(f"The folder of {path} does not exist; create it or choose another.")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary file beside ``path``, which takes its place if the block ends well."""
    target = check_writable(path)
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part")
    try:
        draft.touch(exist_ok=False)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        raise WhyboxError(
            f"{path} could not be written ({error.strerror or error}) and is left as it was; "
            "check the free space and your right to write there."
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()
