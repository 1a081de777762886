"""The old protocol: the contract, and reading and writing its messages. No I/O."""
