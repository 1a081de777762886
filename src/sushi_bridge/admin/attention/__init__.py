"""What needs the librarian, and how she hears of it."""
