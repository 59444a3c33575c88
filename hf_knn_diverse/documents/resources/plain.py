"""A text file in a project, with one segment a line."""

import re

from hf_knn_diverse.documents.drafts import Filling
from hf_knn_diverse.documents.resources.resource import Resource, Text, TextFile


def parse(content: bytes, filling: Filling) -> Resource:
    file = TextFile.of(content, filling.path, filling.encoding)
    lines, line_of = list(re.finditer(".+", file.text)), file.line_finder()
    texts = [Text("", line[0], line_of(line.start())) for line in lines]
    return Resource(texts, lambda new: file.spliced([line.span() for line in lines], new), is_keyed=False)
