"""Every way in and out: HTTP, the store, metrics, the command line and the client."""
