"""HTTP: thin Flask views, and the server that runs them."""
