from itertools import chain

import pytest

from hf_editor import EditorTokenizer
from hf_editor.training import train
from hf_editor.training.vocabulary import train_tokenizer
from tests.editor.toy import tiny_settings, toy_pairs


@pytest.fixture(scope="session")
def pairs():
    return toy_pairs(400)


@pytest.fixture(scope="session")
def tokenizer(pairs):
    return train_tokenizer(pairs, tiny_settings())


@pytest.fixture(scope="session")
def unspaced_tokenizer():
    return EditorTokenizer.train(chain(["猫が鳥を見る", "鳥が猫を見る"] * 2), 400, spaced=False)


@pytest.fixture(scope="session")
def trained(pairs, tmp_path_factory):
    """The folder of an EDITOR that has learnt the toy language. It never saw the first 40 pairs."""
    folder = tmp_path_factory.mktemp("editor")
    train(pairs[40:], pairs[:20], folder, tiny_settings(max_steps=350, layers=2, batch_tokens=256))
    return folder


@pytest.fixture(scope="session")
def baseline(pairs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("baseline")
    settings = tiny_settings(architecture="autoregressive", max_steps=250, dropout=0.0)
    train(pairs[40:], pairs[:20], folder, settings)
    return folder
