"""Adapters that turn each kind of user's own model into a Family."""
