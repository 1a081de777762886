"""A SUSHI SOAP client, and its results as tables."""
