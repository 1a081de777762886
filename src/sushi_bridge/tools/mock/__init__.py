"""A mock provider. It shares no code with the gateway's reading and translating, so it can check them."""
