"""One module per file format, to and from plain records."""
