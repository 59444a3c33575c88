"""EDITOR, a translation model that edits a draft. Importing this registers its Auto classes."""

import sys
from pathlib import Path

# That takes seconds, which `hf-editor --help` should not. A command registers them when it starts work.
if Path(sys.argv[0]).stem != "hf-editor":
    from hf_editor.auto_classes import EditorConfig, EditorForConditionalGeneration, EditorTokenizer

__all__ = ["EditorConfig", "EditorForConditionalGeneration", "EditorTokenizer"]
