from dataclasses import replace

import pytest
from rapidfuzz.distance import Levenshtein

from hf_editor.edits import Round, describe_rounds
from hf_editor.memory import TranslationMemory
from hf_editor.model.rounds_editor import Step
from hf_editor.model.sequences_editor import FIRST_WORD
from hf_editor.segments import Segment, read_drafted_segments
from hf_editor.translator import EditorTranslator
from hf_knn_diverse import UserError
from hf_knn_diverse.text.glossary import Glossary


@pytest.fixture(scope="module")
def translator(trained):
    return EditorTranslator.from_pretrained(str(trained), "cpu")


def correct(results, pairs):
    return sum(result.text == target for result, (_, target) in zip(results, pairs, strict=True)) / len(pairs)


def test_one_checkpoint_translates_unseen_sentences_from_every_kind_of_draft(translator, pairs):
    unseen = pairs[:40]
    sources = [source for source, _ in unseen]
    memory = TranslationMemory(translator.tokenizer, pairs[40:])
    shuffled = [Segment(source, constraints=target.split()[::-2]) for source, target in unseen]
    assert correct(translator(sources), unseen) >= 0.8
    assert correct(replace(translator, draft="empty")(sources), unseen) >= 0.6
    assert correct(replace(translator, draft="memory", memory=memory)(sources), unseen) >= 0.4
    assert correct(replace(translator, hard_constraints=True)(shuffled), unseen) >= 0.6


def test_a_correct_draft_comes_back_untouched(translator, pairs):
    eager = replace(translator, eos_penalty=20.0)  # which must not apply to a user's text
    results = eager(Segment(source, target) for source, target in pairs[:40])
    assert correct(results, pairs[:40]) >= 0.95 and sum(len(result.rounds) for result in results) <= 2


def test_order_and_blank_lines_are_kept_at_any_batch_size(translator, pairs):
    sources = ["", *(source for source, _ in pairs[:40]), "  ", " cat sees dog "]
    texts = [[result.text for result in replace(translator, batch_size=size)(sources)] for size in (1, 2, 64)]
    assert texts[0] == texts[1] == texts[2]
    assert [result.source for result in translator(sources)] == sources
    assert [not text.strip() for text in texts[0]] == [not source.strip() for source in sources]


def test_an_overlong_segment_is_refused_by_its_number(translator):
    with pytest.raises(UserError, match=r"Line 2 has 2,001 tokens"):
        replace(translator, batch_size=1)(["cat", "cat " * 2000])


def test_the_memory_finds_what_a_full_search_finds(tokenizer, pairs):
    memory = TranslationMemory(tokenizer, pairs[40:], min_similarity=0)
    queries = [source for source, _ in pairs[:40]]
    for query, match in zip(queries, memory.search(queries), strict=True):
        best = max(Levenshtein.normalized_similarity(query.split(), each.split()) for each, _ in pairs[40:])
        assert match.similarity == pytest.approx(best) and (match.source, match.target) in pairs


def test_a_source_matches_itself_except_in_training(tokenizer, pairs, monkeypatch):
    sources = [source for source, _ in pairs]
    matches = TranslationMemory(tokenizer, pairs + pairs).search(sources, exclude_identical=True)
    assert all(match.source != source for source, match in zip(sources, matches, strict=True))
    monkeypatch.setattr(
        "hf_knn_diverse.text.closest_matches.MAX_POSTINGS", 3
    )  # every word is now too common to index
    assert [match.source for match in TranslationMemory(tokenizer, pairs).search(sources)] == sources


def test_the_lexicon_drafts_when_no_match_is_close(translator):
    memory = TranslationMemory(translator.tokenizer, [("cat sees dog", "miru ka bako vada")])
    results = replace(translator, draft="memory", memory=memory)(["cat sees fox", "owl likes fish"])
    assert [result.draft for result in results] == ["miru ka bako vada", "hupo ameda solu"]


@pytest.mark.parametrize(
    ("source", "constraints"),
    [
        ("The Hard  Disk, not a disk.", ["Festplatte", "Scheibe"]),
        ("diskette", []),
        ("use C++ or C", ["C plus plus"]),
        ("この猫はdiskが好き", ["Katze", "Scheibe"]),
    ],
)
def test_a_glossary_matches_the_longest_whole_term(source, constraints):
    glossary = Glossary(
        [("disk", "Scheibe"), ("hard disk", "Festplatte"), ("c++", "C plus plus"), ("猫", "Katze")]
    )
    assert [term.target for term in glossary.terms_in(source)] == constraints


def test_rounds_name_the_moves_deletions_and_insertions():
    a, b, c, d, e = range(FIRST_WORD, FIRST_WORD + 5)
    history = [Step([a, b, c, d], [-1] * 4), Step([c, d, e, a], [2, 3, -1, 0])]
    (edits,) = describe_rounds(history, lambda token: " " + "abcde"[token - a])
    assert edits == Round([" a", " b", " c", " d"], [" c", " d", " e", " a"], [(0, 3)], [1], [2])
    assert str(edits) == "c d e a\n  moved: a (1 to 4)\n  deleted: b\n  inserted: e"


def test_rounds_show_a_character_outside_the_vocabulary_as_itself(tokenizer):
    subwords = tokenizer.backend_tokenizer
    draft, edited = (subwords.encode(text, add_special_tokens=False).ids for text in ("猫", "猫 miru"))
    parents = [*range(len(draft)), *[-1] * (len(edited) - len(draft))]
    (edits,) = describe_rounds([Step(draft, [-1] * len(draft)), Step(edited, parents)], subwords.id_to_token)
    assert len(draft) >= len("猫".encode())
    assert ["".join(tokens).strip() for tokens in (edits.before, edits.after)] == ["猫", "猫 miru"]


def test_json_lines_carry_drafts_and_constraints(tmp_path):
    path = tmp_path / "input.txt"
    path.write_text('\n{"source": "a", "draft": "", "id": 7}\n{"source": "b", "constraints": ["x y"]}\n')
    assert list(read_drafted_segments(path)) == [Segment(""), Segment("a", ""), Segment("b", None, ["x y"])]


@pytest.mark.parametrize(
    "line", ["[]", "{}", '{"source": "a", "constraints": "x"}', '{"source": "a", "constraints": [1]}', "text"]
)
def test_a_bad_json_line_is_refused_by_its_number(translator, tmp_path, line):
    path = tmp_path / "input.jsonl"
    path.write_text('{"source": "a"}\n' + line)
    with pytest.raises(UserError, match="Line 2"):
        translator(read_drafted_segments(path))


def test_a_glossary_finds_a_term_in_either_unicode_form():
    assert Glossary([("cafe\u0301", "kafejo")]).terms_in("the café")[0].target == "kafejo"
