"""Exact matches."""

import re

from hf_knn_diverse.datastore import Datastore

_FULL_STOP = re.compile(r"(?<![.。])[.。]$")
_KANA_OR_HANZI_END = re.compile("[\u3040-\u9fff]$")


def stored_translation(store: Datastore, source: str) -> str | None:
    """The store's own translation of a source, which may have gained or lost a final full stop."""
    if target := store.translation_of(source):
        return target
    if _FULL_STOP.search(source):
        target = store.translation_of(source[:-1])
        if target and not target.endswith(tuple(".。!?…")):
            return target + ("。" if _KANA_OR_HANZI_END.search(target) else ".")
        return target
    target = store.translation_of(source + ".") or store.translation_of(source + "。")
    return target and _FULL_STOP.sub("", target)
