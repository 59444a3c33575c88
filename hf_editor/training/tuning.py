"""Choosing a checkpoint's decoding settings on the dev set."""

from collections.abc import Callable

from hf_editor.model.configuration_editor import EditorConfig

# In the order of tuning. The paper's recipe has only the last.
CHOICES = {
    "gloss_bias": (0.0, 1.0),
    "first_blank_penalty": (0.0, 0.5, 1.0, 1.5),
    "later_blank_penalty": (0.0, -1.0),
    "eos_penalty": (0.0, 1.0, 2.0, 3.0),
}
SETTLED_SHARES = (0.4, 0.25, 0.15, 0.05)  # from the fastest
MOST_LOSS = 0.15  # of the score, for rounds that are not run


def tune(config: EditorConfig, score: Callable[[], float]) -> float:
    """Give each setting in turn its best value. `score` rates `config` as it stands; the last is returned."""
    best = score()
    for name in CHOICES if config.recipe == "default" else ["eos_penalty"]:
        scores = {getattr(config, name): best}
        for value in CHOICES[name]:
            if value not in scores:
                setattr(config, name, value)
                scores[value] = score()
        value, best = max(scores.items(), key=lambda item: item[1])
        setattr(config, name, value)
    for config.settled_share in SETTLED_SHARES:
        if (faster := score()) >= best - MOST_LOSS:
            return faster
    config.settled_share = 0.0
    return best
