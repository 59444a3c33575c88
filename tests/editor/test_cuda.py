import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from tests.editor.toy import random_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_gpu_gives_the_cpus_edits_loss_and_gradients(tokenizer, pairs, recipe):
    sources, targets = map(list, zip(*pairs[:16], strict=True))
    outcomes = []
    for device in ("cpu", "cuda"):
        batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt").to(device)
        model = random_model(len(tokenizer), recipe).to(device)
        loss = model(**batch).loss
        loss.backward()
        history = model.generate(**batch, max_rounds=2, return_dict_in_generate=True).history
        outcomes.append((history, [loss.cpu(), *(weight.grad.cpu() for weight in model.parameters())]))
    assert outcomes[0][0] == outcomes[1][0]
    torch.testing.assert_close(outcomes[0][1], outcomes[1][1], rtol=1e-2, atol=1e-3)


def test_bf16_on_a_gpu_translates_like_fp32_on_the_cpu(trained, pairs):
    tokenizer = AutoTokenizer.from_pretrained(trained)
    batch = tokenizer([source for source, _ in pairs[40:140]], padding=True, return_tensors="pt")
    model = AutoModelForSeq2SeqLM.from_pretrained(trained)
    exact = tokenizer.batch_decode(model.generate(**batch), skip_special_tokens=True)
    rounded = model.to("cuda", torch.bfloat16).generate(**batch.to("cuda"))
    assert (
        sum(map(str.__eq__, exact, tokenizer.batch_decode(rounded, skip_special_tokens=True), strict=True))
        >= 95
    )
