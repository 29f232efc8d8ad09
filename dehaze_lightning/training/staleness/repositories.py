"""Recording the git commit of the code that a run uses, and how the code differs from it."""

import difflib
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dehaze_lightning.source_code import PACKAGE_FOLDER, source_files


def describe_code(names: Sequence[str]) -> tuple[list[dict[str, Any]], str]:
    """Each repository that holds the code behind these dotted names, and one diff against their commits.

    Only those source files are read, so that nothing else in a repository ends up in a run's folder. A file that git
    does not track is given whole.
    """
    files = [path.resolve() for path in source_files(names)]
    if (PACKAGE_FOLDER.parent / ".git").exists():  # This package is run from its checkout.
        files.append(PACKAGE_FOLDER.resolve() / "*.py")
    by_repository: dict[str | None, list[Path]] = defaultdict(list)
    for path in files:
        by_repository[_git(path.parent, "rev-parse", "--show-toplevel").strip() or None].append(path)
    described, diffs = [], []
    for root, paths in by_repository.items():
        commit = _git(Path(root), "rev-parse", "--verify", "--quiet", "HEAD").strip() if root else ""
        diff, untracked = "", [path for path in paths if path.is_file()]
        if root and commit:
            diff = _git(Path(root), "diff", "--no-ext-diff", "--no-textconv", "--no-color", "HEAD", "--", *paths)
            tracked = _git(Path(root), "ls-files", "-z", "--", *paths).split("\0")
            untracked = [path for path in untracked if path.relative_to(root).as_posix() not in tracked]
        diff += "".join(_as_new_file(path, Path(root or path.parent)) for path in untracked)
        described.append({"repository": root, "commit": commit or None, "changed": bool(diff)})
        diffs.append(diff)
    return described, "".join(diffs)


def _as_new_file(path: Path, root: Path) -> str:
    lines = [f"{line}\n" for line in path.read_text("utf-8", "replace").splitlines()]
    return "".join(difflib.unified_diff([], lines, "/dev/null", f"b/{path.relative_to(root).as_posix()}"))


def _git(folder: Path, *arguments: str | Path) -> str:
    if shutil.which("git") is None:
        return ""
    done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=False)
    return done.stdout.decode("utf-8", "replace") if done.returncode == 0 else ""
