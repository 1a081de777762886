"""What outlives a request, in SQLite or PostgreSQL. Times are seconds since 1970."""
