"""What each release defines, as data."""
