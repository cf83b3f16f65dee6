"""Every file under the paths that a user names."""

import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from dicomnode.errors import UserError


def find_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Links are followed. A broken link or a closed folder is given too, so that reading it fails and is reported."""
    visited: set[Path] = set()
    for path in paths:
        try:
            path.lstat()
        except (FileNotFoundError, NotADirectoryError) as error:
            raise UserError(f"there is no file or folder {path}") from error
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from error
        yield from _walk(path, visited)


def _walk(path: Path, visited: set[Path]) -> Iterator[Path]:
    try:
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode) and (real := path.resolve()) not in visited:  # links may lead in a circle
            visited.add(real)
            for entry in sorted(path.iterdir()):
                yield from _walk(entry, visited)
        elif stat.S_ISREG(mode) and path.name != "DICOMDIR":
            yield path
    except OSError:
        yield path
