"""Robot and cell descriptions."""
