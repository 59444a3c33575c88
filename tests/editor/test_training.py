import json
import os
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from accelerate import tracking
from safetensors.torch import load_file
from transformers import AutoConfig

from hf_editor.training import TrainingSettings, distill, loop, train
from hf_editor.training.data import TrainingData, write_corpus
from hf_editor.training.muon import Muon
from hf_editor.training.optimization import learning_rate
from hf_editor.translator import EditorTranslator
from hf_knn_diverse import DiverseTranslator, UserError
from hf_knn_diverse.corpus import iter_pairs
from tests.editor.toy import tiny_settings


def record(folder):
    return json.loads((folder / "training.json").read_text())


def after_calls(monkeypatch, owner, name, calls, effect):
    """Let a function work so many times, then pass its results through `effect`."""
    original, made = getattr(owner, name), []

    def counted(*arguments, **options):
        made.append(None)
        result = original(*arguments, **options)
        return result if len(made) <= calls else effect(result)

    monkeypatch.setattr(owner, name, counted)
    return made


def kill(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_it_memorises_32_pairs(pairs, tmp_path, recipe):
    few = pairs[:32]
    train(few, few, tmp_path, tiny_settings(recipe=recipe, max_steps=500, warmup_steps=20, batch_tokens=256))
    results = EditorTranslator.from_pretrained(str(tmp_path))(source for source, _ in few)
    assert [result.text for result in results] == [target for _, target in few]


def test_the_baselines_are_stock_models_that_learn(baseline, pairs, tmp_path):
    assert record(baseline)["best_bleu"] > 80
    train(pairs, pairs[:2], tmp_path, tiny_settings(architecture="deep-encoder", layers=3, max_steps=1))
    config = AutoConfig.from_pretrained(tmp_path)
    assert (config.model_type, config.encoder_layers, config.decoder_layers) == ("pegasus", 5, 1)


@pytest.mark.parametrize(
    "changes", [{"draft": "memory", "dropout": 0.1, "accumulation": 2}, {"architecture": "autoregressive"}]
)
def test_a_resumed_run_ends_like_an_unbroken_one(pairs, tmp_path, monkeypatch, changes):
    settings, corpus = tiny_settings(max_steps=8, eval_steps=3, **changes), pairs[:90]
    monkeypatch.setattr(loop.Run, "_dev_bleu", lambda run: run.progress.step)  # the last is the best
    train(corpus, pairs[:2], tmp_path / "whole", settings)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        after_calls(patch, loop.Run, "_step", 4, kill)
        train(corpus, pairs[:2], tmp_path / "broken", settings)
    with pytest.raises(UserError, match="unfinished run with seed=0, another corpus"):
        train(pairs[:50], pairs[:2], tmp_path / "broken", replace(settings, seed=1))

    steps = after_calls(monkeypatch, loop.Run, "_step", 99, kill)
    train(corpus, pairs[:2], tmp_path / "broken", settings)
    assert len(steps) == 5
    whole, resumed = (load_file(tmp_path / name / "model.safetensors") for name in ("whole", "broken"))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


@pytest.mark.parametrize(("seed", "steps_left"), [(0, 5), (1, 8)])
def test_overwriting_resumes_the_same_run_and_restarts_another(
    pairs, tmp_path, monkeypatch, seed, steps_left
):
    settings = tiny_settings(max_steps=8, eval_steps=3)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        after_calls(patch, loop.Run, "_step", 4, kill)
        train(pairs[:90], pairs[:2], tmp_path, settings, overwrite=True)
    steps = after_calls(monkeypatch, loop.Run, "_step", 99, kill)
    train(pairs[:90], pairs[:2], tmp_path, replace(settings, seed=seed), overwrite=True)
    assert len(steps) == steps_left


def test_a_nan_stops_the_run_and_leaves_the_checkpoint(pairs, tmp_path, monkeypatch):
    after_calls(monkeypatch, loop, "batch_loss", 3, lambda loss: loss * torch.nan)
    with pytest.raises(UserError, match="not a number at step 4"):
        train(pairs, pairs[:2], tmp_path, tiny_settings(max_steps=8, eval_steps=2))
    assert record(tmp_path)["step"] == 2
    assert all(weight.isfinite().all() for weight in load_file(tmp_path / "model.safetensors").values())


def test_the_best_checkpoint_is_kept_with_its_best_decoding(pairs, tmp_path, monkeypatch):
    seen, best = {}, {"gloss_bias": 1, "first_blank_penalty": 0.5, "later_blank_penalty": 0, "eos_penalty": 2}

    def dev_bleu(run):
        if run.progress.step in seen:
            return 50 - sum(abs(getattr(run.model.config, name) - value) for name, value in best.items())
        seen[run.progress.step] = run.model.heads.keep.weight.detach().clone()
        return {2: 10, 4: 30, 6: 20}[run.progress.step]

    monkeypatch.setattr(loop, "AVERAGED", 1)
    monkeypatch.setattr(loop.Run, "_dev_bleu", dev_bleu)
    train(pairs, pairs[:2], tmp_path, tiny_settings(max_steps=6, eval_steps=2))
    assert torch.equal(load_file(tmp_path / "model.safetensors")["heads.keep.weight"], seen[4])
    config = AutoConfig.from_pretrained(tmp_path)
    assert {name: getattr(config, name) for name in best} == best and config.cautious
    assert record(tmp_path)["best_bleu"] == 50


def test_the_mean_of_the_last_checkpoints_is_kept_if_it_is_better(pairs, tmp_path, monkeypatch):
    seen = {}

    def dev_bleu(run):
        weight = run.model.heads.keep.weight.detach().clone()
        seen.setdefault(run.progress.step, weight)
        return 50 if len(seen) == 4 and torch.allclose(weight, (seen[2] + seen[3] + seen[4]) / 3) else 10

    monkeypatch.setattr(loop.Run, "_dev_bleu", dev_bleu)
    train(pairs, pairs[:2], tmp_path, tiny_settings(eval_steps=1))
    assert (record(tmp_path)["averaged"], record(tmp_path)["best_bleu"]) == (3, 50)


def test_a_slow_run_logs_and_saves_by_the_clock(pairs, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        steps = after_calls(patch, loop.Run, "_step", 9, kill)
        patch.setattr(loop, "time", type("Clock", (), {"monotonic": lambda: 40.0 * len(steps)}))
        train(pairs, pairs[:2], tmp_path, tiny_settings(max_steps=12))
    assert caplog.text.count(": loss ") == 5 and record(tmp_path)["step"] == 8
    caplog.clear()
    steps = after_calls(monkeypatch, loop.Run, "_step", 99, kill)
    train(pairs, pairs[:2], tmp_path, tiny_settings(max_steps=12))
    assert len(steps) == 4 and "Tokenizing" not in caplog.text and not list(tmp_path.glob(".*"))


def test_a_time_budget_becomes_a_saved_step_count(pairs, tmp_path, monkeypatch):
    steps = after_calls(monkeypatch, loop.Run, "_step", 99, kill)
    monkeypatch.setattr(loop, "time", type("Clock", (), {"monotonic": lambda: 10.0 * len(steps)}))
    train(pairs, pairs[:2], tmp_path, tiny_settings(max_minutes=1.5))
    assert record(tmp_path)["total_steps"] == len(steps) == 8


def test_a_time_budget_includes_averaging_and_tuning(pairs, tmp_path, monkeypatch):
    steps = after_calls(monkeypatch, loop.Run, "_step", 99, kill)
    scores = after_calls(monkeypatch, loop.EditorTranslator, "__call__", 99, kill)
    clock = type("Clock", (), {"monotonic": lambda: 100.0 * len(steps) + 10.0 * len(scores)})
    monkeypatch.setattr(loop, "time", clock)
    train(pairs, pairs[:2], tmp_path, tiny_settings(max_minutes=18, eval_steps=5))
    assert len(scores) > 10 and 16 * 60 < record(tmp_path)["seconds"] <= 18 * 60


def test_bad_pairs_are_counted_and_the_random_state_is_left_alone(pairs, tmp_path, caplog):
    state = torch.get_rng_state()
    corpus = [*pairs[:20], ("cat", ""), ("cat " * 30, "miru"), ("cat", "miru " * 30)]
    train(corpus, pairs[:2], tmp_path, tiny_settings(max_pair_tokens=20, precision="bfloat16"))
    assert "skipped 1 of 23" in caplog.text and "Left out 2 of 22 pairs" in caplog.text
    assert torch.equal(torch.get_rng_state(), state)


def test_nothing_is_overwritten_unasked(pairs, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="holds other files"):
        train(pairs, pairs[:2], tmp_path, tiny_settings())
    train(pairs, pairs[:2], tmp_path, tiny_settings(), overwrite=True)
    with pytest.raises(UserError, match="finished model"):
        train(pairs, pairs[:2], tmp_path, tiny_settings())
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_trackers_get_the_loss_and_dev_bleu(pairs, tmp_path, monkeypatch):
    logged = []

    class Tracker(tracking.GeneralTracker):
        name, requires_logging_directory, tracker = "tensorboard", False, None

        def log(self, values, step):
            logged.extend((step, name) for name in values)

    monkeypatch.setattr(tracking, "_available_trackers", [tracking.LoggerType.TENSORBOARD])
    monkeypatch.setitem(tracking.LOGGER_TYPE_TO_CLASS, "tensorboard", Tracker)
    train(pairs, pairs[:2], tmp_path, tiny_settings(), log_with=["tensorboard"])
    assert {(1, "loss"), (4, "dev_bleu")} <= set(logged)


def test_an_epoch_holds_each_pair_once_in_batches_of_the_asked_size(pairs, tokenizer, tmp_path):
    write_corpus(tmp_path, pairs, tokenizer)
    data = TrainingData(tmp_path, tokenizer, tiny_settings())
    batches = list(islice(data.batch_rows(200), -(-data.sizes.sum() // 200)))
    assert sorted(np.concatenate(batches)) == list(range(len(pairs)))
    assert all(170 < data.sizes[rows].sum() < 200 + data.sizes.max() for rows in batches)
    source, target = pairs[batches[0][0]]
    for name, expected in tokenizer(source, text_target=target).items():
        if name in ("input_ids", "labels", "draft_ids"):
            assert [token for token in data.batch(batches[0])[name][0] if token > 2] == expected[:-1]


def test_the_base_preset_has_the_papers_schedule():
    base = TrainingSettings.from_preset("base", source_lang="en", target_lang="ja")
    rates = [learning_rate(base, step, base.max_steps) for step in (0, 9_999, 39_999)]
    assert rates == pytest.approx([1.5e-7, 5e-4, 2.5e-4], rel=0.01)


def test_muon_follows_torchs():
    torch.manual_seed(0)
    starts = [torch.randn(shape) for shape in ((16, 48), (16, 48), (48, 16), (32, 32))]
    ours, theirs = ([torch.nn.Parameter(start.clone()) for start in starts] for _ in range(2))
    optimizers = Muon(ours, 0.1), torch.optim.Muon(theirs, 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
    for group in optimizers[0].param_groups:
        group["lr"] = 0.1
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn_like(one)
        for optimizer in optimizers:
            optimizer.step()
    for start, one, other in zip(starts, ours, theirs, strict=True):
        assert (one - other).norm() < 0.04 * (other - start).norm()  # torch's rounds to bf16


@pytest.mark.parametrize("machines", [1, 2])
def test_two_processes_keep_equal_weights_even_when_one_skips_a_head(tmp_path, free_port, machines):
    launch = f"--multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port {free_port}"
    launchers = [
        subprocess.Popen(
            [
                *(sys.executable, "-m", "accelerate.commands.launch", *launch.split()),
                *(f"--num_machines={machines}", f"--machine_rank={rank}"),
                *("-m", "tests.editor.two_processes", tmp_path),
            ],
            env=os.environ
            | {"ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
            cwd=Path(__file__).parents[2],
        )
        for rank in range(machines)
    ]
    assert [each.wait(300) for each in launchers] == [0] * machines
    for name in ("default", "paper", "timed"):
        first, second = (torch.load(tmp_path / f"{name}-{rank}.pt") for rank in (0, 1))
        assert first["world"] == 2 and first["steps"] == second["steps"]
        assert first["tokens"] == second["tokens"] and len({first["file"], second["file"]}) == machines
        torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
        if name == "default":
            assert any(
                (0 in counts) and max(counts) for counts in zip(first["fills"], second["fills"], strict=True)
            )


def test_distillation_resumes_and_keeps_the_targets_that_the_teacher_cannot_replace(
    baseline, pairs, tmp_path, monkeypatch
):
    corpus = [(source, "old") for source, _ in pairs[40:80]] + [("cat " * 600 + "cat", "old")]
    output = tmp_path / "distilled.jsonl"
    monkeypatch.setattr("hf_knn_diverse.translation.pipeline.BATCHES_PER_WINDOW", 2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        after_calls(patch, DiverseTranslator, "_translate", 1, kill)
        distill(corpus, str(baseline), output, "en", "eo", beams=1, batch_size=8)
    (partial,) = tmp_path.iterdir()
    partial.write_bytes(partial.read_bytes() + b'"cut sho')

    windows = after_calls(monkeypatch, DiverseTranslator, "_translate", 99, kill)
    distill(corpus, str(baseline), output, "en", "eo", beams=1, batch_size=8)
    taught = EditorTranslator.from_pretrained(str(baseline))(source for source, _ in corpus[:-1])
    assert list(iter_pairs(output, "en", "eo")) == [
        *((each.source, each.text) for each in taught),
        corpus[-1],
    ]
    assert len(windows) == 2 and list(tmp_path.iterdir()) == [output]


def test_a_real_teacher_keeps_the_characters_that_its_tokenizer_lacks(espresso, tmp_path):
    distill([("Open <b>{name}</b> now.", "old")], espresso.store.model_id, tmp_path / "a.jsonl", "en", "de")
    ((_, target),) = iter_pairs(tmp_path / "a.jsonl", "en", "de")
    assert all(part in target for part in ("<b>", "{name}", "</b>", "Öffne"))


def test_a_kill_during_the_first_write_leaves_nothing_in_the_way(pairs, tmp_path):
    (tmp_path / f".training.json.{'0' * 32}.partial").write_text("{")
    (tmp_path / ".partial-x").mkdir()
    train(pairs, pairs[:2], tmp_path, tiny_settings(max_steps=1))
    assert not list(tmp_path.glob(".*"))


def test_a_full_disk_is_one_message_and_the_run_resumes(pairs, tmp_path, monkeypatch):
    settings, save = tiny_settings(max_steps=4, eval_steps=2), torch.save

    def save_until_full(state, file):
        with Path("/dev/full").open("wb", 0) as full:
            save(state, file if state["progress"]["step"] < 4 else full)

    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"No space left.*repeat the command"):
        patch.setattr(torch, "save", save_until_full)
        train(pairs, pairs[:2], tmp_path, settings)
    steps = after_calls(monkeypatch, loop.Run, "_step", 99, kill)
    train(pairs, pairs[:2], tmp_path, settings)
    assert len(steps) == 2
