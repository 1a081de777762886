"""COUNTER reports as TSV, CSV and XLSX.

cells.py reads and writes rows of text. table.py finds a report's headings, months and counts in such rows, however
people have saved them. release5.py and release4.py read the reports of those releases. layouts.py describes Release 4's
reports, writer.py writes them, and files.py chooses between them and XML.
"""
