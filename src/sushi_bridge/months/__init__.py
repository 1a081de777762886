"""Every decision about a month."""
