"""Each system under test: `serve()` starts its servers and gives an address, and `connect()` gives a call to it."""
