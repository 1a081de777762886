"""What a librarian does, once for the commands and the console."""
