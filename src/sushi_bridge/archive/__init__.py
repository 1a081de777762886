"""Every month that the gateway has seen, for each account and source report.

intake.py turns a reply into a run of blocks. storage.py writes the blocks first, and then makes their months current in
one short transaction, in which placing.py says what becomes of the earlier copies. copies.py says which copy of a month
counts, and when the provider is asked again. upkeep.py has what the operator and the size limit may do. saved.py takes
a saved file along the same path, without a store, and imports.py puts such files into the store.
"""
