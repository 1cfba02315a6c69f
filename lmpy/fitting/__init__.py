"""From a request to a fit."""
