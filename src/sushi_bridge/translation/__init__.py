"""From a provider's reply to a legacy answer. No I/O: the date and the provider's window are passed in."""
