import contextlib
import io
import json

import pytest
import sentencepiece
import torch
import transformers as hf

from hf_knn_diverse import Datastore, DiverseTranslator, KNNLogitsProcessor, UserError
from hf_knn_diverse.text.languages import check_declared, same_language
from hf_knn_diverse.tokenization.codec import Codec
from hf_knn_diverse.tokenization.task import Task
from hf_knn_diverse.tokenization.token_texts import TokenTexts
from tests.tiny import CHARACTERS, PAIRS, PIECES, tiny_model, tiny_tokenizer

SCORED = [(piece, -1.0) for piece in PIECES]
IDS = {piece: index for index, piece in enumerate(PIECES)}


def m2m_tokenizer(folder):
    model = io.BytesIO()
    texts = (text for pair in PAIRS for text in pair)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=texts, model_writer=model, model_type="char", minloglevel=2
    )
    (folder / "spm").write_bytes(model.getvalue())
    (folder / "vocab").write_text(json.dumps(IDS))
    return hf.M2M100Tokenizer(str(folder / "vocab"), str(folder / "spm"))


def marian_tokenizer(folder, **languages):
    """The source is cut into words, and the target into characters."""
    for side, kind in enumerate(["word", "char"]):
        texts, prefix = (pair[side] for pair in PAIRS), str(folder / kind)
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=texts,
            model_prefix=prefix,
            model_type=kind,
            hard_vocab_limit=False,
            minloglevel=2,
        )
    (folder / "vocab").write_text(json.dumps(IDS))
    return hf.MarianTokenizer(
        *(str(folder / name) for name in ("word.model", "char.model", "vocab")), **languages
    )


def nllb_tokenizer(_):
    return hf.NllbTokenizer(vocab=dict(IDS), merges=[])


MULTILINGUAL = [
    ("mbart", lambda _: hf.MBartTokenizer(vocab=list(SCORED)), "en_XX", ["de_DE"]),
    ("mbart", lambda _: hf.MBart50Tokenizer(vocab=list(SCORED)), "en_XX", ["</s>", "de_DE"]),
    ("m2m_100", m2m_tokenizer, "__en__", ["</s>", "__de__"]),
    ("m2m_100", nllb_tokenizer, "eng_Latn", ["</s>", "deu_Latn"]),
]


@pytest.mark.parametrize(("architecture", "make_tokenizer", "source_token", "start"), MULTILINGUAL)
def test_the_language_pair_sets_the_language_tokens(
    tmp_path, architecture, make_tokenizer, source_token, start
):
    tokenizer, model = make_tokenizer(tmp_path), tiny_model(architecture, vocabulary=400)
    before = tokenizer("the cat")["input_ids"]
    store = Datastore.build(
        model, tokenizer, PAIRS, tmp_path / "store", source_lang="en-US", target_lang="de"
    )
    translator = DiverseTranslator(model, tokenizer, store)
    (source,) = translator.codec.encode_sources(["the dog"])
    assert source_token in tokenizer.convert_ids_to_tokens(source)
    assert tokenizer.convert_ids_to_tokens(translator.codec.start_ids) == start
    assert translator("the dog", k=1, weight=1.0, temperature=1.0)[0].texts == ["der Hund"]
    assert tokenizer("the cat")["input_ids"] == before

    first, *forced = translator.codec.start_ids
    options = {"decoder_start_token_id": first, "forced_bos_token_id": next(iter(forced), None)}
    with KNNLogitsProcessor(model, store, 1, 1.0, 1.0) as knn:
        ids = model.generate(torch.tensor([source]), logits_processor=[knn], max_new_tokens=12, **options)
    assert tokenizer.decode(ids[0], skip_special_tokens=True).endswith("der Hund")


@pytest.mark.parametrize(
    ("lang", "code"),
    [
        ("zh", "zho_Hans"),
        ("zh-TW", "zho_Hant"),
        ("ar", "arb_Arab"),
        ("pt_BR", "por_Latn"),
        ("ace_Arab", "ace_Arab"),
        ("ko", "kor_Hang"),
        ("ps", "pbt_Arab"),
        ("no", "nob_Latn"),
    ],
)
def test_nllb_codes_follow_from_common_tags(lang, code):
    assert Codec(tiny_model("m2m_100"), nllb_tokenizer(None), Task("en", lang)).tokenizer.tgt_lang == code


def test_a_language_that_the_model_lacks_is_refused_with_the_choices():
    with pytest.raises(UserError, match=r"'sw'.*de_DE"):
        Codec(tiny_model("mbart"), hf.MBartTokenizer(vocab=list(SCORED)), Task("en", "sw"))


def test_a_script_that_the_model_lacks_is_refused():
    with pytest.raises(UserError, match="sr-Latn"):
        Codec(tiny_model("m2m_100"), nllb_tokenizer(None), Task("en", "sr-Latn"))


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("kor_Hang", "ko-KR", True),
        ("zh-Hans", "zh_CN", True),
        ("no", "nb", True),
        ("deu_Latn", "de", True),
        ("sr-Latn", "sr@latin", True),
        ("zh-Hans", "zh_TW", False),
        ("deu_Latn", "fr", False),
        ("sr-Latn", "sr-Cyrl", False),
    ],
)
def test_corpora_and_documents_agree_on_the_same_language(one, other, same):
    assert same_language(one, other) == same_language(other, one) == same
    with contextlib.nullcontext() if same else pytest.raises(UserError, match="declares"):
        check_declared(one, other, "the file")


@pytest.mark.parametrize(
    ("tokens", "lang", "template"),
    [
        ([">>deu<<", ">>nld<<"], "de", ">>deu<< {source}"),
        ([">>cmn_Hans<<", ">>cmn_Hant<<"], "zh-TW", ">>cmn_Hant<< {source}"),
        (["<2de>", "<2pt>", "<2zh>", "<2zh_Hant>"], "pt-BR", "<2pt> {source}"),
        (["<2de>", "<2pt>", "<2zh>", "<2zh_Hant>"], "zh-Hant", "<2zh_Hant> {source}"),
    ],
)
def test_multilingual_opus_mt_and_madlad_are_told_the_target(tokens, lang, template):
    tokenizer, model = tiny_tokenizer(), tiny_model("marian" if ">" in template[0] else "t5")
    tokenizer.add_tokens(tokens)
    assert Task.for_model(model, tokenizer, "en", lang).template == template
    with pytest.raises(UserError, match="'sw'"):
        Task.for_model(model, tokenizer, "en", "sw")


def test_a_bilingual_model_refuses_another_pair(tmp_path):
    tokenizer = marian_tokenizer(tmp_path, source_lang="en", target_lang="de")
    assert Task.for_model(tiny_model("marian"), tokenizer, "en-GB", "de-AT").template == "{source}"
    with pytest.raises(UserError, match="from en to de, and not from ja to fr"):
        Task.for_model(tiny_model("marian"), tokenizer, "ja", "fr")


def test_marians_space_token_is_a_space_to_the_constraint(tmp_path):
    codec = Codec(tiny_model("marian"), marian_tokenizer(tmp_path), Task("en", "de"))
    assert TokenTexts(codec, "%", len).text(IDS["▁"]) == " "


def test_a_character_that_the_source_side_lacks_is_not_forced_into_the_translation():
    model, languages = tiny_model("m2m_100", vocabulary=400), {"source_lang": "zh", "target_lang": "en"}
    (result,) = DiverseTranslator(model, nllb_tokenizer(None), **languages)("cat 龘", n=3, max_new_tokens=8)
    assert len(result.texts) == 3
    assert not any("龘" in text for text in result.texts)


def test_fsmt_targets_follow_the_target_languages_rules(tmp_path):
    """Moses cuts an apostrophe after the l in French, and before it in English."""
    tokenizer = fsmt_tokenizer(tmp_path, "fr")
    (ids,) = Codec(tiny_model("fsmt"), tokenizer, Task("en", "fr")).target_pieces(["l'eau"])
    assert "".join(map(tokenizer.decoder.get, ids)) == "l&apos;</w>eau</w>"


def fsmt_tokenizer(tmp_path, target_lang):
    characters = CHARACTERS + "&;"
    pieces = [*characters, *(character + "</w>" for character in characters), "&#91;</w>", "&#93;</w>"]
    for name, ordered in (("source", pieces), ("target", pieces[::-1])):
        (tmp_path / name).write_text(
            json.dumps({piece: i for i, piece in enumerate([*PIECES[:4], *ordered])})
        )
    (tmp_path / "merges").write_text("& #\n&# 9\n&#9 1\n&#9 3\n&#91 ;</w>\n&#93 ;</w>\n")  # Moses's [ and ]
    files = (str(tmp_path / name) for name in ("source", "target", "merges"))
    return hf.FSMTTokenizer(["en", target_lang], *files)


def test_fsmt_targets_use_the_target_vocabulary(tmp_path):
    tokenizer = fsmt_tokenizer(tmp_path, "de")
    model = tiny_model("fsmt", vocabulary=len(tokenizer))
    pairs = {"the dog": "der Hund", "open the file %s": "Datei %s laden", "a <b>cat</b>": "<b>Katze</b>"}
    languages = {"source_lang": "en", "target_lang": "de"}
    store = Datastore.build(model, tokenizer, [*PAIRS, *pairs.items()], tmp_path / "store", **languages)
    results = DiverseTranslator(model, tokenizer, store)(list(pairs), k=1, weight=1, temperature=1)
    assert [each.texts[0].replace(" ", "") for each in results] == [
        x.replace(" ", "") for x in pairs.values()
    ]


def test_the_language_pair_sets_t5s_prefix():
    task = Task.for_model(tiny_model("t5"), tiny_tokenizer(), "en-GB", "ro")
    assert task.prompt("{x}") == "translate English to Romanian: {x}"


@pytest.mark.parametrize(("languages", "template"), [(("English", "de"), None), (("en", "de"), "no slot")])
def test_a_bad_language_or_template_is_refused(languages, template):
    with pytest.raises(UserError, match=r"language code|exactly once"):
        Task.for_model(tiny_model("t5"), tiny_tokenizer(), *languages, template)


@pytest.mark.parametrize("architecture", ["bart", "gpt2"])
def test_a_special_token_that_the_model_lacks_does_no_harm(architecture):
    def translate():
        languages = {"source_lang": "en", "target_lang": "de", "template": "{source}:"}
        return DiverseTranslator(tiny_model(architecture), tokenizer, **languages)("the cat", n=2)

    tokenizer = tiny_tokenizer(architecture)
    expected = translate()
    tokenizer.add_special_tokens({"mask_token": "<mask>"})
    assert translate() == expected
