"""Readers of profiles and of other tools' traces. They return plain values."""
