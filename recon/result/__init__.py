"""A finished reconstruction: its numbers, text, figures and folder."""
