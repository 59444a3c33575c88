"""gettext's PO files."""
