"""From a parallel corpus to a checkpoint."""

from hf_editor.training.distillation import distill
from hf_editor.training.loop import train
from hf_editor.training.settings import TrainingSettings

__all__ = ["TrainingSettings", "distill", "train"]
