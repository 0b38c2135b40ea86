"""The kinds of model. Each declares its options, its fit and its scorer in one class; `registry.py` lists them."""
