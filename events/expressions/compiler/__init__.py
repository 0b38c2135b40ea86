"""From a graph of primitive operations to machine code that runs over a batch. It knows nothing of the language."""
