"""From a table to a model: features, fitting, model selection, and the figures on the card."""
