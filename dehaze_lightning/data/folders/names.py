"""What the names of folders and files say about them."""

import re
import unicodedata
from collections.abc import Mapping
from pathlib import PurePath
from typing import Literal

Role = Literal["hazy", "clear"]
Roles = Mapping[str, Role]


def _roles(hazy: str, clear: str) -> dict[str, Role]:
    return {**dict.fromkeys(hazy.split(), "hazy"), **dict.fromkeys(clear.split(), "clear")}


FILE_ROLES = _roles("hazy haze", "gt clear clean")
FOLDER_ROLES = FILE_ROLES | _roles("in input inputs", "target targets groundtruth truth")
# These add words that may also mean something else, so they are tried only where the words above find no pair.
ALL_ROLES = FOLDER_ROLES | _roles(
    "hazed fog foggy smoke smoky dust dusty lq degraded source",
    "hq ground ref reference references label labels original originals",
)
_FILLERS = ("images", "image", "imgs", "img")
_PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SETS_AS_PARTS = {r"\b(sots|haze 4 k v)\b": "test", r"\b(its|ots|haze 4 k t)\b": "train"}
_WITHOUT_HAZE = re.compile(r"\b((no|non) ?(haze|hazy|fog|foggy)|(haze|fog) ?free)\b")


def fold(name: str) -> str:
    """Names that differ only in letter case or Unicode form, as macOS writes them, are the same name."""
    return unicodedata.normalize("NFC", name).casefold()


def words(name: str | PurePath) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", fold(str(name)))


def folder_role(name: str, roles: Roles = FOLDER_ROLES) -> tuple[Role, str] | None:
    """A folder's role, and the rest of its name, which its partner shares: `ITS_haze` goes with `ITS_clear`."""
    kept = [word for word in _role_words(name) if word not in _FILLERS]
    for index in reversed(range(len(kept))):
        if kept[index] in roles:
            return roles[kept[index]], " ".join(kept[:index] + kept[index + 1 :])
    return None


def file_role(stem: str, roles: Roles) -> Role | None:
    """The role of the last word that has one, so that `foggy_road_GT` is clear."""
    return next((roles[word] for word in reversed(_role_words(stem)) if word in roles), None)


def file_key(stem: str) -> tuple[str, ...]:
    """The fields of a name without its role: `03_outdoor_hazy` and `03_outdoor_GT` share one key."""
    return tuple(field for field in _fields(stem) if field not in FILE_ROLES)


def loose_key(name: str) -> tuple[str, ...]:
    """A name's words without any role or leading zeros: `hazy01`, `1_hq` and `clear_image_1` share one key."""
    kept = [word for word in _role_words(name) if word not in ALL_ROLES and word not in _FILLERS]
    return tuple(word.lstrip("0") or "0" for word in kept)


def named_part(name: str) -> str | None:
    """`train`, `val` or `test`, if `name` is a word for one of them."""
    return _PARTS.get(fold(name))


def folder_part(path: PurePath) -> str | None:
    """`train`, `val` or `test`, if a path below the data's root says so."""
    found = words(path)
    for word in reversed(found):
        if word in _PARTS:
            return _PARTS[word]
    return next((part for pattern, part in _SETS_AS_PARTS.items() if re.search(pattern, " ".join(found))), None)


def _role_words(name: str) -> list[str]:
    """The words of a name, with each phrase that means clear, such as `no haze`, made into one word."""
    return _WITHOUT_HAZE.sub("clear", " ".join(words(name))).replace("ground truth", "truth").split()


def _fields(stem: str) -> list[str]:
    return fold(stem).replace("-", "_").replace(" ", "_").split("_")
