import json

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from transformers import AutoTokenizer, DataCollatorForSeq2Seq

from hf_editor import EditorTokenizer
from hf_editor.model.sequences_editor import EOS, FIRST_BYTE, FIRST_WORD, PLACEHOLDER, Origin
from hf_editor.token_rows import TokenRows
from hf_editor.training.lexicon import build_lexicon
from hf_editor.training.vocabulary import train_tokenizer
from tests.editor.toy import DICTIONARY, tiny_settings


@pytest.fixture(scope="module")
def reloaded(tokenizer, tmp_path_factory):
    """Saved and loaded twice."""
    for folder in (tmp_path_factory.mktemp("once"), tmp_path_factory.mktemp("twice")):
        tokenizer.save_pretrained(folder)
        tokenizer = AutoTokenizer.from_pretrained(folder)
    return tokenizer


def draft_of(tokenizer, encoded):
    return tokenizer.decode(encoded["draft_ids"], skip_special_tokens=True)


@given(st.text())
@example("  two  spaces\tand ▁ , n't \n")
@example("<s> </s> <pad> <placeholder> <unk> <0x41>")
@example("日本語 ｶﾅ عربى 🙂 e\u0301")
def test_any_text_round_trips_and_stays_text(reloaded, unspaced_tokenizer, text):
    for tokenizer in (reloaded, unspaced_tokenizer):
        *ids, last = tokenizer(text)["input_ids"]
        assert last == EOS and all(token >= FIRST_BYTE for token in ids)
        assert tokenizer.decode(ids, skip_special_tokens=True) == text


def test_special_tokens_in_the_corpus_do_not_become_special():
    pairs = [("<s> a </s> <placeholder>", "<pad> <unk> <0x41>")] * 20
    tokenizer = train_tokenizer(pairs, tiny_settings())
    assert tokenizer.mask_token_id == PLACEHOLDER != tokenizer.unk_token_id
    assert all(TokenRows.encode(tokenizer, list(pairs[0])).tokens >= FIRST_WORD)


def test_the_lexicon_survives_saving_and_drafts_in_source_order(tokenizer, reloaded):
    assert isinstance(reloaded, EditorTokenizer) and reloaded.lexicon == tokenizer.lexicon
    words = {
        tokenizer.decode(source): tokenizer.decode(entry.target) for source, entry in reloaded.lexicon.items()
    }
    assert words == DICTIONARY
    assert draft_of(reloaded, reloaded("old cat sees ☃ dog")) == "veki miru vada bako"
    assert draft_of(reloaded, reloaded("old cat", draft="empty")) == ""


def test_constraints_are_marked_in_a_draft_that_has_them_and_else_follow_it(tokenizer):
    encoded = tokenizer("cat", text_draft="miru ka veki bako", constraints=["veki bako", "vada"])
    assert draft_of(tokenizer, encoded) == "miru ka veki bako vada"
    names = [Origin(origin).name for origin in encoded["draft_origins"][:-1]]
    assert names == ["TEXT", "TEXT", "TERM", "TERM_TAIL", "TERM"]


def test_a_constraint_brings_no_space_into_an_unspaced_language():
    tokenizer = train_tokenizer([("the cat sees", "猫が見る"), ("the bird", "鳥が")] * 2, tiny_settings())
    assert draft_of(tokenizer, tokenizer("cat", constraints=["猫", "鳥"])) == "猫鳥"


def test_a_collator_pads_drafts_as_the_tokenizer_does(tokenizer):
    sources, targets = ["cat", "old dog sees fox"], ["miru ka", "bako"]
    rows = [tokenizer(source, text_target=target) for source, target in zip(sources, targets, strict=True)]
    collated = DataCollatorForSeq2Seq(tokenizer, label_pad_token_id=0)(rows)
    direct = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
    assert {key: ids.tolist() for key, ids in collated.items()} == {
        key: ids.tolist() for key, ids in direct.items()
    }
    assert tokenizer("cat", return_tensors="pt")["draft_ids"].shape == (1, 2)


@pytest.mark.parametrize(
    "options",
    [{"draft": "miru"}, {"constraints": ["miru", "ka"]}, {"text_draft": ["one"]}, {"text_draft": "ab"}],
)
def test_misshapen_drafts_are_refused(tokenizer, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        tokenizer(["cat", "dog"], **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "missing"), ("{", "damaged"), (json.dumps({"format_version": 3}), "Upgrade")],
)
def test_a_bad_lexicon_file_is_an_error(tokenizer, tmp_path, content, message):
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "lexicon.json").unlink()
    if content:
        (tmp_path / "lexicon.json").write_text(content)
    with pytest.raises(ValueError, match=message):
        EditorTokenizer.from_pretrained(tmp_path)


@pytest.mark.parametrize(("min_correlation", "min_share"), [(0, 0), (0.2, 0), (0, 0.5)])
def test_the_lexicon_agrees_with_corrcoef(monkeypatch, min_correlation, min_share):
    monkeypatch.setattr("hf_editor.training.lexicon.CELLS_PER_CHUNK", 1500)
    rng = np.random.default_rng(0)
    sources = rng.integers(0, 20, (300, 4))
    targets = np.where(
        rng.random(sources.shape) < sources / 25, 19 - sources, rng.integers(0, 20, sources.shape)
    )
    rows = [TokenRows.from_lists((side + FIRST_WORD).tolist()) for side in (sources, targets)]
    lexicon = build_lexicon(*rows, FIRST_WORD + 25, min_correlation, min_share)

    in_source, in_target = ((side[:, :, None] == np.arange(20)).any(1) for side in (sources, targets))
    expected = {}
    for source, correlations in enumerate(np.corrcoef(in_source.T, in_target.T)[:20, 20:]):
        target = correlations.argmax()
        share = in_target[in_source[:, source], target].mean()
        if correlations[target] >= min_correlation and share >= min_share:
            expected[source + FIRST_WORD] = pytest.approx((target + FIRST_WORD, correlations[target], share))
    assert lexicon == expected
    assert (len(lexicon) == 20) == (min_correlation == min_share == 0)
