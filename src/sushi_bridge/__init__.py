"""A gateway that answers SUSHI SOAP requests from COUNTER Release 5 and 5.1 APIs."""

__version__ = "0.3.0"
