import json
import shutil
import subprocess
import sys

import pytest
from huggingface_hub import ModelCard
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_editor.hub import push_folder
from hf_editor.translator import EditorTranslator
from hf_knn_diverse import UserError
from tests.hub_server import hub  # noqa: F401

WITHOUT_THE_PACKAGE = """
import json, sys
sys.modules.update(hf_editor=None, hf_knn_diverse=None)
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("user/editor", trust_remote_code=True)
model = AutoModelForSeq2SeqLM.from_pretrained("user/editor", trust_remote_code=True)
batch = tokenizer(["old cat sees dog"], text_target=["miru"], return_tensors="pt")
assert model(**batch).loss > 0
rows = [batch["draft_ids"][0], model.generate(**batch)[0]]
print(json.dumps(tokenizer.batch_decode(rows, skip_special_tokens=True)))
"""


def test_a_pushed_folder_works_where_the_package_is_not_installed(hub, trained, tmp_path):  # noqa: F811
    folder = shutil.copytree(trained, tmp_path / "model")
    (folder / "private-notes.txt").write_text("mine")
    push_folder(folder, "user/editor")
    files = hub.repos["user/editor"].files()
    assert hub.repos["user/editor"].private and "private-notes.txt" not in files
    assert ModelCard(files["README.md"].decode()).data.language == ["en", "eo"]

    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_THE_PACKAGE], cwd=tmp_path)
    (expected,) = EditorTranslator.from_pretrained(str(trained))(["old cat sees dog"])
    assert json.loads(printed) == ["veki miru vada bako", expected.text]


def test_a_public_repository_must_be_asked_for(hub, trained):  # noqa: F811
    hub.create("user/editor", {"README.md": b"My card"})
    with pytest.raises(UserError, match="is public"):
        push_folder(trained, "user/editor")
    assert "model.safetensors" not in hub.repos["user/editor"].files()
    push_folder(trained, "user/editor", private=False)
    assert "model.safetensors" in hub.repos["user/editor"].files()


def test_push_to_hub_carries_the_lexicon_the_code_and_a_card(hub, trained):  # noqa: F811
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(trained), AutoTokenizer.from_pretrained(trained)
    model.push_to_hub("user/editor")
    tokenizer.push_to_hub("user/editor")
    files = hub.repos["user/editor"].files()
    assert {path.name for path in trained.glob("*.py")} <= set(files)
    assert "EDITOR, en to eo" in files["README.md"].decode()
    assert EditorTranslator.from_pretrained("user/editor").tokenizer.lexicon == tokenizer.lexicon != {}
