"""Taking a reply or a saved file in, as blocks and a summary. It needs no store."""
