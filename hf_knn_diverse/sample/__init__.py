"""A model-written English-German sample: the manual and display texts of an imaginary espresso machine."""

from pathlib import Path

MEMORY = Path(__file__).with_name("espresso.tsv")
HELD_OUT = Path(__file__).with_name("espresso-held-out.tsv")  # no source here is in MEMORY
MODEL = "google-t5/t5-small"
