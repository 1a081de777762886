"""Getting replies from providers: which release to ask, and how often."""
