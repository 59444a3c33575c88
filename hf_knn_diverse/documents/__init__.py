"""Segments in and translations out: lines of text, lists of candidates, PO and XLIFF."""
