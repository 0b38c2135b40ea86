"""The kinds of model, each as plain arrays and the code that scores with them."""
