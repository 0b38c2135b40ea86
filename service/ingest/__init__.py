"""A request's way from its decoded events to the journal."""
