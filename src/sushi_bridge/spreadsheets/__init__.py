"""COUNTER reports as TSV, CSV and XLSX."""
