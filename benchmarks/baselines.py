"""Text in, text out, through `generate` and through CTranslate2. Both get input sorted by length."""

import functools

import torch


def _limit(source_tokens):
    return 3 * source_tokens + 10


def generate(model, tokenizer, prompts, batch_size, **options):
    def run():
        ordered = sorted(prompts, key=lambda prompt: len(tokenizer(prompt)["input_ids"]))
        for start in range(0, len(ordered), batch_size):
            batch = tokenizer(ordered[start : start + batch_size], return_tensors="pt", padding=True).to(
                model.device
            )
            ids = model.generate(**batch, **{"max_new_tokens": _limit(batch["input_ids"].shape[1])} | options)
            tokenizer.batch_decode(ids, skip_special_tokens=True)

    return run


def at_each(batch_sizes, make, *arguments, **options):
    return {f"(batch {size})": make(*arguments, size, **options) for size in batch_sizes}


@functools.cache
def ctranslate2_engine(model_name, cache, compute_type):
    import ctranslate2

    folder = cache / "ctranslate2"
    if not folder.exists():
        ctranslate2.converters.TransformersConverter(model_name).convert(str(folder))
    return ctranslate2.Translator(
        str(folder), compute_type=compute_type, intra_threads=torch.get_num_threads()
    )


def ctranslate2(engine, tokenizer, prompts, batch_size, beams):
    def run():
        tokens = sorted(
            (tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(prompts)["input_ids"]), key=len
        )
        for start in range(0, len(tokens), batch_size):
            batch = tokens[start : start + batch_size]
            limit = _limit(len(batch[-1]))
            for result in engine.translate_batch(
                batch, beam_size=beams, num_hypotheses=beams, max_decoding_length=limit
            ):
                tokenizer.batch_decode([tokenizer.convert_tokens_to_ids(each) for each in result.hypotheses])

    return run
