"""Who is asking, and what they may have. No I/O."""
