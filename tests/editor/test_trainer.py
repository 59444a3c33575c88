"""EDITOR under transformers' own trainer and PEFT."""

import peft
import pytest
import torch
from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments

from hf_editor.model.sequences_editor import BOS
from tests.editor.toy import random_model


@pytest.fixture
def trainer_of(tokenizer, pairs, tmp_path):
    def make(model, **options):
        rows = [tokenizer(source, text_target=target) for source, target in pairs[:32]]
        options |= {"max_steps": 12, "learning_rate": 0.03, "use_cpu": True, "report_to": []}
        arguments = Seq2SeqTrainingArguments(str(tmp_path), **options)
        return Seq2SeqTrainer(
            model, arguments, DataCollatorForSeq2Seq(tokenizer, model), rows, rows, tokenizer
        )

    return make


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("generate", [False, True])
def test_it_trains_and_evaluates_repeatably(tokenizer, trainer_of, generate, lora):
    model = random_model(len(tokenizer))
    if lora:
        model = peft.get_peft_model(
            model, peft.LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules="all-linear")
        )
    trainer = trainer_of(model, predict_with_generate=generate)
    before = trainer.evaluate()["eval_loss"]
    assert trainer.evaluate()["eval_loss"] == before
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < 0.8 * before
    if generate:
        assert (trainer.predict(trainer.eval_dataset).predictions[:, 0] == BOS).all()


def test_gradient_checkpointing_recomputes_and_changes_no_weight(tokenizer, trainer_of):
    weights, calls, totals = [], [], []
    for is_on in (False, True):
        model = random_model(len(tokenizer)).double()
        model.transformer.encoder[0].register_forward_pre_hook(lambda *_: calls.append(None))
        trainer_of(model, gradient_checkpointing=is_on).train()
        weights.append(model.state_dict())
        totals.append(len(calls))
    torch.testing.assert_close(*weights)
    assert totals == [12, 12 + 24]


def test_label_smoothing_is_the_configs(tokenizer, trainer_of):
    with pytest.raises(ValueError, match=r"set model\.config\.label_smoothing"):
        trainer_of(random_model(len(tokenizer)), label_smoothing_factor=0.1).train()
    model, losses = random_model(len(tokenizer)), []
    for model.config.label_smoothing in (0.0, 0.1, 0.2):
        losses.append(trainer_of(model).evaluate()["eval_loss"])
    assert losses[0] != losses[1] == pytest.approx((losses[0] + losses[2]) / 2, rel=1e-5)
