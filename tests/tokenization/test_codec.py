import io
import json

import pytest
import sentencepiece
import torch
import transformers as hf

from hf_knn_diverse import Datastore, DiverseTranslator, KNNLogitsProcessor, UserError
from hf_knn_diverse.tokenization.codec import Codec
from hf_knn_diverse.tokenization.task import Task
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


def marian_tokenizer(folder):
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
    return hf.MarianTokenizer(*(str(folder / name) for name in ("word.model", "char.model", "vocab")))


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
    ],
)
def test_nllb_codes_follow_from_common_tags(lang, code):
    assert Codec(tiny_model("m2m_100"), nllb_tokenizer(None), Task("en", lang)).tokenizer.tgt_lang == code


def test_a_language_that_the_model_lacks_is_refused_with_the_choices():
    with pytest.raises(UserError, match=r"'sw'.*de_DE"):
        Codec(tiny_model("mbart"), hf.MBartTokenizer(vocab=list(SCORED)), Task("en", "sw"))


def test_fsmt_targets_use_the_target_vocabulary(tmp_path):
    pieces = [*CHARACTERS, *(character + "</w>" for character in CHARACTERS), "&#91;</w>", "&#93;</w>"]
    for name, ordered in (("source", pieces), ("target", pieces[::-1])):
        (tmp_path / name).write_text(
            json.dumps({piece: i for i, piece in enumerate([*PIECES[:4], *ordered])})
        )
    (tmp_path / "merges").write_text("& #\n&# 9\n&#9 1\n&#9 3\n&#91 ;</w>\n&#93 ;</w>\n")  # Moses's [ and ]
    tokenizer = hf.FSMTTokenizer(
        ["en", "de"], *(str(tmp_path / name) for name in ("source", "target", "merges"))
    )
    model = tiny_model("fsmt", vocabulary=len(pieces) + 4)
    store = Datastore.build(model, tokenizer, PAIRS, tmp_path / "store", source_lang="en", target_lang="de")
    results = DiverseTranslator(model, tokenizer, store)(
        ["the dog", "open the file %s"], k=1, weight=1, temperature=1
    )
    assert [each.texts for each in results] == [["der Hund"], ["Datei %s laden"]]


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
