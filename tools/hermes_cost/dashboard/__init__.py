"""The Costs tab in `hermes dashboard`."""
