"""Architectures at their real sizes, with random weights and a fixed length. Needs no data or download."""

import argparse
import copy
import random
import tempfile
from pathlib import Path

import baselines
import common
import torch
import transformers as hf
from timing import race
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from hf_knn_diverse import Datastore, DiverseTranslator, KNNLogitsProcessor, group_beam_search

LENGTH = 20
IDS = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}


def sides(layers, heads, encoder_ffn, decoder_ffn):
    sizes = {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in (("layers", layers), ("attention_heads", heads))
    }
    return sizes | {"encoder_ffn_dim": encoder_ffn, "decoder_ffn_dim": decoder_ffn}


# The shapes of t5-small, opus-mt-en-de, wmt19-de-en and SmolLM2-135M.
SIZES = {
    "t5": (32_128, {}),
    "marian": (58_101, {"d_model": 512, **sides(6, 8, 2048, 2048)}),
    "fsmt": (42_024, {"d_model": 1024, **sides(6, 16, 8192, 4096)}),
    "llama": (
        49_152,
        {
            "hidden_size": 576,
            "intermediate_size": 1536,
            "num_hidden_layers": 30,
            "num_attention_heads": 9,
            "num_key_value_heads": 3,
        },
    ),
}


def random_model(architecture):
    vocabulary, sizes = SIZES[architecture]
    names = ("src_vocab_size", "tgt_vocab_size") if architecture == "fsmt" else ("vocab_size",)
    config = hf.AutoConfig.for_model(architecture, **sizes, **IDS, **dict.fromkeys(names, vocabulary))
    torch.manual_seed(0)
    model = (hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM).from_config(
        config
    )
    model.generation_config = hf.GenerationConfig(**IDS, decoder_start_token_id=2)
    words = ["<s>", "<pad>", "</s>", "<unk>", *(f"w{number}" for number in range(4, vocabulary))]
    backend = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if config.is_encoder_decoder:
        backend.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 2)])
    special = dict(zip(("bos_token", "pad_token", "eos_token", "unk_token"), words, strict=False))
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_object=backend, model_input_names=["input_ids", "attention_mask"], **special
    )
    return model.eval().to("cuda" if torch.cuda.is_available() else "cpu"), tokenizer, words[4:]


def run(architecture, arguments, folder):
    model, tokenizer, words = random_model(architecture)
    rng = random.Random(0)

    def sentences(count, length=LENGTH):
        return [" ".join(rng.choices(words, k=length)) for _ in range(count)]

    pairs = list(zip(sentences(arguments.pairs), sentences(arguments.pairs, 2 * LENGTH), strict=True))
    store = Datastore.build(
        model, tokenizer, pairs, folder / architecture, **common.LANGUAGES, template="{source}"
    )
    sources = sentences(arguments.sentences)
    fixed = {"max_new_tokens": LENGTH, "min_new_tokens": LENGTH, "num_beams": 20, "num_return_sequences": 20}

    lengths = []  # the translator has no least length, so this shows that it did the same work

    def translate(precision):
        translator = DiverseTranslator(model, tokenizer, store, precision=precision)

        def lists(sources):
            batch_size = 1 if arguments.batch_sizes == [1] else None
            results = translator(sources, n=20, max_new_tokens=LENGTH, batch_size=batch_size)
            lengths[:] = [len(text.split()) for each in results for text in each.texts]

        return lists

    with KNNLogitsProcessor(model, store) as knn:
        groups = {
            "custom_generate": group_beam_search,
            "logits_processor": [knn],
            "num_beam_groups": 20,
            "diversity_penalty": 0.5,
        }
        lower, stock = "int8", {"Stock generate": model}
        if model.device.type == "cuda":
            lower, stock["Stock generate, bfloat16"] = "bfloat16", copy.deepcopy(model).bfloat16()
        systems = {
            name: baselines.at_each(
                arguments.batch_sizes, baselines.generate, each, tokenizer, store.task, **fixed
            )
            for name, each in stock.items()
        } | {
            "group_beam_search, 20 groups": baselines.generate(
                model, tokenizer, store.task, max(arguments.batch_sizes), **fixed, **groups
            ),
            "Translator": translate(None),
            f"Translator, {lower}": translate(lower),
        }
        title = f"{architecture}, {store.key_count:,} keys, {LENGTH} tokens"
        race(title, systems, sources, sentences(1), arguments.repeats)
    print(f"The translator's candidates have {sum(lengths) / len(lengths):.1f} tokens on average")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architectures", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--pairs", type=int, default=50, help="in the store")
    parser.add_argument("--sentences", type=int, default=12)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[12])
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args(argv)
    common.print_machine()
    with tempfile.TemporaryDirectory() as folder:
        for architecture in arguments.architectures:
            run(architecture, arguments, Path(folder))


if __name__ == "__main__":
    main()
