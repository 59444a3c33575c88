import pytest

from hf_knn_diverse.text.placeholders import PLACEHOLDER, placeholders_match

PRINTF = ["%s", "%1$d", "%.*f", "%%", "%(n)s", "%m", "%-10s", "%llu", "%08X", "%<PRIu64>", "%@", "%1"]
OTHERS = ["{name}", "{0}", "{}", "{0:.2f}", "{{user}}", "${x}", "<b>", "</b>", "<br />", '<a href="x y">']


@pytest.mark.parametrize("placeholder", PRINTF + OTHERS)
def test_a_placeholder_is_found_whole(placeholder):
    assert PLACEHOLDER.findall(f"see »{placeholder}«.") == [placeholder]


@pytest.mark.parametrize(
    "text", ["50% of", "100%", "50%ige", "5%-Hürde", "%50", "a < b > c", "{a|b}", "{ a b }"]
)
def test_prose_has_none(text):
    assert PLACEHOLDER.findall(text) == []


@pytest.mark.parametrize(
    ("source", "candidate", "expected"),
    [
        ("%s of %d", "%s von %d", True),
        ("%s of %d", "%d von %s", False),
        ("%s of %d", "%2$d von %1$s", True),
        ("%s of %d", "%1$d von %2$s", False),
        ("%s of %s", "%2$s von %1$s", True),
        ("%s of %s", "%1$s von %1$s", False),
        ("%s of %s", "%s von %2$s", False),
        ("%.*f in %s", "%3$s: %2$.*1$f", True),
        ("%s: %m 5%%", "%% %m %1$s", True),
        ("%(a)s %(b)d {x} {y}", "{y} %(b)d {x} %(a)s", True),
        ('<a href="%s">%d</a>', '%d <a href="%s"></a>', False),
        ("<b>a</b>", "<b>a", False),
        ("{x}", "{x} {x}", False),
        ("plain", "%s", False),
        ("at %s", "am 2%sten", True),
        ("half", "50%ig", True),
    ],
)
def test_matching(source, candidate, expected):
    assert placeholders_match(source, candidate) is expected
