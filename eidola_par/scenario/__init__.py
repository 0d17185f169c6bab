"""From text to a checked, frozen scenario."""
