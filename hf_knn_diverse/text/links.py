"""Links of Markdown and reST. A link is a placeholder whose *label*, which readers see, may change."""

import re

MARKDOWN = r"""(?<![\w\]]) !? \[ (?: [^\[\]\n] | \[[^\[\]\n]*\]\([^\s()]*\) ){0,500}+ \]
    \( (?: [^\s()] | \([^\s()]*\) )++ (?: [ ]"[^"\n]*" )? \)"""
REST = (
    r"(?<![\w`]) (?: :[\w:+.-]{1,40}: )? ` (?!\s) [^`\n]{1,500}+ (?<!\s) ` _{0,2} (?![A-Za-z0-9`])"  # or code
)
_PARTS = re.compile(r"(!?\[)(.*)(\]\(.*\))|((?::[\w:+.-]+:)?`)([^`<]*\S)(\s+<[^<>]+>`_*)")


def label_of(placeholder: str) -> str:
    """Empty for a placeholder that is no link."""
    return _parts(placeholder)[1]


def with_label(placeholder: str, label: str) -> str:
    before, _, after = _parts(placeholder)
    return before + label + after if after else placeholder


def _parts(placeholder: str) -> tuple[str, ...]:
    found = _PARTS.fullmatch(placeholder) if placeholder[-1] in ")`_" else None
    if not found or (found[4] == "`" and not placeholder.endswith("_")):  # Markdown's code
        return placeholder, "", ""
    return found.groups()[:3] if found[1] else found.groups()[3:]
