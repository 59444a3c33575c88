"""The language that a file's path names, and the same file in another language."""

import glob
import re
from pathlib import Path

from hf_knn_diverse.text.languages import is_language, same_language

_CODE = r"(?P<code>[a-z]{2}(?:[-_](?:[A-Z][a-z]{3}|[A-Za-z]{2}|419))*(?:@\w+)?)"
_IN_A_NAME = re.compile(rf"(?:^|[._]){_CODE}(?=\.[A-Za-z]+(?:\.gz)?$)")
_IN_A_FOLDER = re.compile(rf"^{_CODE}(?=(?:\.lproj)?$)|^Base(?=\.lproj$)")
_ANDROID = re.compile(r"(?<=^values)-(?P<code>[a-z]{2}(?:-r[A-Z]{2})?|b\+[\w+]+)(?=-|$)")


def language_in(path: Path) -> str | None:
    """As in `de.json`, `app_de.arb`, `values-de/`, `de.lproj/`, `de/` and `de/LC_MESSAGES/`."""
    if "LC_MESSAGES" in path.parts[1:]:
        return path.parts[path.parts.index("LC_MESSAGES", 1) - 1]
    return _split(path)[1]


def twin_of(path: Path, lang: str, may_be_unnamed: bool = False) -> Path | None:
    """A source file `may_be_unnamed`, as `values/strings.xml` is."""
    neutral, _, pattern = _split(path)
    folder, name = (glob.escape(str(each)) for each in (path.parent, path.name))
    unnamed = [f"{folder}/{glob.escape(path.stem)}*{path.suffix}", f"{folder}*/{name}", f"{folder}/*/{name}"]
    patterns = [pattern, glob.escape(str(neutral))] if pattern else unnamed
    others = sorted({Path(each) for one in patterns for each in glob.glob(one)} - {path})  # noqa: PTH207
    codes = {each: code for each in others for its, code, _ in [_split(each)] if its == neutral}
    named = sorted(
        (each for each, code in codes.items() if code and same_language(code, lang)),
        key=lambda x: codes[x] != lang,
    )
    return next(iter(named or [each for each, code in codes.items() if may_be_unnamed and not code]), None)


def _split(path: Path) -> tuple[Path, str | None, str | None]:
    """The path without its last mark of a language, that language, and a glob for all its twins."""
    parts = list(path.parts)
    for place in reversed(range(len(parts))):
        part = parts[place]
        found = (
            _IN_A_NAME.search(part)
            if place == len(parts) - 1
            else _ANDROID.search(part) or _IN_A_FOLDER.search(part)
        )
        code = found and found["code"] and re.sub(r"-r(?=[A-Z])|\+", "-", found["code"].removeprefix("b+"))
        if found and (not code or is_language(code)):
            before, after = (
                (*parts[:place], part[: found.start()]),
                (part[found.end() :], *parts[place + 1 :]),
            )
            neutral = Path(*before[:-1], before[-1] + after[0], *after[1:])
            starred = glob.escape(before[-1]) + "*" + glob.escape(after[0])
            return (
                neutral,
                code or None,
                str(Path(*map(glob.escape, before[:-1]), starred, *map(glob.escape, after[1:]))),
            )
    return path, None, None
