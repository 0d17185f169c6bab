"""Machines: their components, links and routes."""
