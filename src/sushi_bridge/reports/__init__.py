"""The rules that lead from a provider's rows to a legacy answer. It calls nothing: dates and windows are passed in."""
