"""The characters beyond ASCII in a language's ordinary text, the commonest of each base letter first."""

_LETTERS = {
    "ca": "àçéèíïóòúü",
    "cs": "áčďéěíňóřšťúůýž",
    "da": "åæøé",
    "de": "äöüß",
    "es": "áéíñóúü",
    "et": "äõöüšž",
    "fi": "äöå",
    "fr": "àâçéèêëîïôœùûüæÿ",
    "hr": "čćđšž",
    "hu": "áéíöóőüúű",
    "it": "àèéìòù",
    "lt": "ąčėęįšųūž",
    "lv": "āčēģīķļņšūž",
    "nb": "åæøé",
    "nl": "ëéèïöü",
    "no": "åæøé",
    "pl": "ąćęłńóśżź",
    "pt": "ãáâàçéêíõóôú",
    "ro": "ăâîșț",
    "sk": "áäčďéíľĺňóôŕšťúýž",
    "sl": "čšž",
    "sv": "äåöé",
    "tr": "çğıöşü",
}
_QUOTES = {"de": "‚‘„“", "fr": "«»’‹›"}


def alphabet_of(lang: str) -> str:
    """`lang` is a primary language, such as `de`. One that is not listed has none."""
    letters = _LETTERS.get(lang, "")
    return (
        letters + "".join(each.upper() for each in letters if len(each.upper()) == 1) + _QUOTES.get(lang, "")
    )
