"""A match's draft shows what has changed."""

import copy
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_editor.memory import TranslationMemory
from hf_editor.model.sequences_editor import Origin
from hf_editor.segments import Segment
from hf_editor.training import train
from hf_editor.translator import EditorTranslator
from tests.editor.toy import DICTIONARY, tiny_settings

MARKS = {Origin.MEMORY: "{}", Origin.OUTDATED: "-{}", Origin.LEXICON: "+{}"}
OF_THE_MATCH = (Origin.MEMORY, Origin.OUTDATED)
phrases = st.lists(st.sampled_from([*DICTIONARY, *DICTIONARY.values(), "7", "%s", "猫", " "])).map(" ".join)


@pytest.fixture(scope="module")
def repairing(tokenizer):
    repairing = copy.deepcopy(tokenizer)
    repairing.repairs_matches = True
    return repairing


def draft_of(tokenizer, source, old_source, old_target):
    encoded = tokenizer(source, memory_draft=old_target, memory_source=old_source)
    return list(zip(encoded["draft_ids"][:-1], encoded["draft_origins"], strict=False))


@pytest.mark.parametrize(
    ("source", "old_source", "marked"),
    [
        ("cat sees dog", "cat sees dog", "miru ka bako vada"),
        ("cat sees fox", "cat sees dog", "miru ka -bako +renu vada"),
        ("cat sees old dog", "cat sees dog", "miru ka bako vada +veki"),
        ("old cat sees dog", "cat sees dog", "+veki miru ka bako vada"),
        ("cat sees dog", "cat sees dog now", "miru -ka bako vada"),  # no gloss explains "ka"
        ("cat sees fox", None, "miru ka bako vada"),
    ],
)
def test_outdated_words_are_marked_and_new_ones_glossed(repairing, source, old_source, marked):
    draft = draft_of(repairing, source, old_source, "miru ka bako vada")
    assert " ".join(MARKS[origin].format(repairing.decode(token)) for token, origin in draft) == marked


@given(phrases, phrases, phrases)
def test_a_draft_holds_its_whole_match(repairing, tokenizer, source, old_source, old_target):
    kept = [
        token
        for token, origin in draft_of(repairing, source, old_source, old_target)
        if origin in OF_THE_MATCH
    ]
    assert [(token, Origin.MEMORY) for token in kept] == draft_of(tokenizer, source, old_source, old_target)


def test_a_changed_word_or_number_reaches_the_output_from_an_unseen_memory(pairs, tmp_path):
    numbered = [
        (f"{source} {row % 20}", f"{target} {row % 20}") for row, (source, target) in enumerate(pairs)
    ]
    settings = tiny_settings(draft="memory", max_steps=300, layers=2, batch_tokens=256)
    train(numbered[60:], numbered[40:60], tmp_path, settings)
    translator = EditorTranslator.from_pretrained(str(tmp_path))
    edited = [
        (source.replace("cat", "owl") + " 12", target.replace("miru", "hupo") + " 12")
        for source, target in pairs[:40]
    ]
    memory = TranslationMemory(translator.tokenizer, numbered[:40])
    given = [
        Segment(new, match=old[1], match_source=old[0])
        for (new, _), old in zip(edited, numbered, strict=False)
    ]
    for results in (
        translator(given),
        replace(translator, draft="memory", memory=memory)(x.source for x in given),
    ):
        assert sum(result.text == target for result, (_, target) in zip(results, edited, strict=True)) >= 30
