"""Edits: clicks, their posterior, regions, and the saved setting."""
