"""Finding the files of a project that one language pair should translate."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from hf_knn_diverse.documents.filling import is_bilingual, is_resource
from hf_knn_diverse.documents.twins import language_in, twin_of
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.kinds import format_suffix
from hf_knn_diverse.files.reading import head_of
from hf_knn_diverse.text.languages import same_language

logger = logging.getLogger(__name__)

_TARGET_LANGUAGE = re.compile(
    r"""(?:^"Language: *|\b(?:target-language|trgLang)\s*=\s*["']|<TS\b[^>]*\slanguage=["'])([\w@-]+)""",
    re.MULTILINE,
)
_ROOTS = {".xml": "<resources", ".ts": "<TS"}  # other files have these suffixes too
_OF_TOOLS = re.compile(
    r"node_modules|__pycache__|site-packages|.*\.(?:dist|egg)-info|(?:package|package-lock|composer|[jt]sconfig.*)\.json"
    r"|(?:requirements.*|CMakeLists|robots)\.txt|(?:gradle|local).*\.properties"
)


def project_files(
    folder: Path, output: Path, languages: tuple[str | None, str | None], include: Sequence[str]
) -> list[Path]:
    """Relative to the folder. Filled in place, a project has only its bilingual files translated."""
    chosen, skipped = [], Counter[str]()
    for path in _walk(folder, output.resolve()):
        relative = path.relative_to(folder)
        if include and not any(
            fnmatch(name, x) for x in include for name in (path.name, relative.as_posix())
        ):
            continue
        if reason := _reason_to_skip(path, relative, *languages, folder.resolve() == output.resolve()):
            skipped[reason] += 1
        else:
            chosen.append(relative)
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in skipped.most_common())
    if not chosen:
        raise UserError(f"{folder} has no file to translate. Left out: {reasons or 'none'}.")
    if skipped:
        logger.info("Files of %s that are left out: %s.", folder, reasons)
    return chosen


def _walk(folder: Path, output: Path) -> Iterator[Path]:
    """Without links, hidden files, those of tools, and earlier output."""

    def is_wanted(path: Path) -> bool:
        is_own = not path.name.startswith(".") and not _OF_TOOLS.fullmatch(path.name)
        return is_own and not path.is_symlink() and path.resolve() != output

    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in sorted(folders) if is_wanted(Path(parent, name))]
        yield from filter(Path.is_file, filter(is_wanted, (Path(parent, name) for name in sorted(names))))


def _reason_to_skip(
    path: Path, relative: Path, source_lang: str | None, target_lang: str | None, in_place: bool
) -> str | None:
    suffix = format_suffix(path)
    is_known = is_bilingual(path) or is_resource(path) or suffix == ".txt"
    if not is_known or (suffix in _ROOTS and _ROOTS[suffix] not in head_of(path)):
        return "in other formats"
    if suffix == ".pot":
        return "templates"
    if is_bilingual(path):
        declared = _TARGET_LANGUAGE.search(head_of(path))
        lang = declared[1] if declared else language_in(relative)
        return (
            "for other languages" if lang and target_lang and not same_language(lang, target_lang) else None
        )
    if in_place:
        return "that need another --output folder"
    if not (lang := language_in(relative)) or not source_lang or same_language(lang, source_lang):
        return None
    is_translation = same_language(lang, target_lang or "") or twin_of(path, source_lang, may_be_unnamed=True)
    return "in other languages" if is_translation else None
