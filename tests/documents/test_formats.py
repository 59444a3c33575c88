"""Whatever a translator offers, gettext's own check accepts what is written."""

import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from translate.storage.pypo import escapeforpo

from hf_knn_diverse import Candidate, DiverseTranslator, Translation
from hf_knn_diverse.corpus import fill_document

pytestmark = pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext")

HEADER = (
    'msgid ""\nmsgstr "Language: de\\nContent-Type: text/plain; charset=UTF-8\\n"\n'
    '"Plural-Forms: nplurals=2; plural=n != 1;\\n"\n\n'
)
# Each line can make a valid source.
DIRECTIVES = [
    ("c", ["%s", "%d", "%'d", "% d", "%.*f", "%%", "%m", "%lu", "%<PRIu64>"]),
    ("python", ["%s", "%d", "%r", "%%"]),
    ("python", ["%(a)s", "%(b)d", "%%"]),
    ("python-brace", ["{a}", "{b}", "{{"]),
    ("php", ["%s", "%d", "%%"]),
    ("ruby", ["%{a}", "%<b>d"]),
    ("sh", ["$a", "${b}", "$file"]),
    ("qt", ["%1", "%2", "%L3"]),
    ("java", ["{0}", "{1}", "{2,number}", "''"]),
    ("csharp", ["{0}", "{1:x}"]),
    ("perl-brace", ["{a}", "{b}"]),
    ("lisp", ["~a", "~d"]),
]
STRAY = ["%", "50%", "%s", "%1$s", "%2$d", "%2$s", "$", "$x", "{", "}", "{3}", "'", "~", "%4", "\n"]


def check(path):
    done = subprocess.run(["msgfmt", "--check-format", "--use-fuzzy", path, "-o", "-"], capture_output=True)
    assert not done.returncode, (done.stderr.decode(), path.read_text())


def entry(flag, source, singular=None):
    if singular is None:
        return f'#, {flag}-format\nmsgid "{escapeforpo(source)}"\nmsgstr ""\n\n'
    return f'#, {flag}-format\nmsgid "{singular}"\nmsgid_plural "{source}"\nmsgstr[0] ""\nmsgstr[1] ""\n\n'


@pytest.mark.parametrize(("flag", "directives"), DIRECTIVES)
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_msgfmt_accepts_every_entry_that_is_filled(save, tmp_path, flag, directives, data):
    parts, rng = (
        data.draw(st.lists(st.sampled_from(directives), max_size=3)),
        data.draw(st.randoms(use_true_random=True)),
    )

    def translate(texts):
        for text in texts:
            words = [*text.split(), *rng.choices(STRAY, k=rng.randint(0, 2))]
            damaged = " ".join(rng.sample(words, len(words) - rng.randint(0, 1)))
            yield Translation(
                text, [Candidate(damaged, 0, stored=rng.random() < 0.5), Candidate(f"gut {text}", -1)]
            )

    source = " ".join(["cups", *parts])
    entries = [entry(flag, f"{source} x{number}\n") for number in range(20)]
    entries += [entry(flag, source, " ".join([f"cup{number}", *parts[number % 3 :]])) for number in range(9)]
    report = fill_document(
        save("a.po", HEADER + "".join(entries)), tmp_path / "b.po", translate, overwrite=True
    )
    check(tmp_path / "b.po")
    assert not report.left


def test_a_model_that_would_reorder_pythons_arguments_keeps_their_order(tiny, tmp_path, save):
    from hf_knn_diverse import Datastore

    it, source = tiny(), "the cat %s dog %d"
    store = Datastore.build(
        it.model,
        it.tokenizer,
        [(source, "Hund %2$d Katze %1$s")],
        tmp_path / "s",
        source_lang="en",
        target_lang="de",
        template="{source}",
    )
    translator = DiverseTranslator(it.model, it.tokenizer, store)
    job = save(
        "a.po", HEADER + entry("c", source) + entry("python", source).replace("msgid", 'msgctxt "py"\nmsgid')
    )
    report = fill_document(
        job, tmp_path / "b.po", lambda texts: translator(texts, k=1, weight=0.99, temperature=1)
    )
    check(tmp_path / "b.po")
    assert report.filled == 2 and (tmp_path / "b.po").read_text().count("%2$d") == 1
