"""The `eventsieve` command."""
