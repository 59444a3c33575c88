"""The model and its tokenizer. The Hub copies these files flat, so they import only each other."""
