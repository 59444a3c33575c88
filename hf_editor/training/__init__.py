"""From a parallel corpus to a checkpoint."""

from hf_editor.settings import TrainingSettings
from hf_editor.training.distillation import distill
from hf_editor.training.loop import train

__all__ = ["TrainingSettings", "distill", "train"]
