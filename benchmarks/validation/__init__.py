"""The presets against measured collectives: python -m benchmarks.validation --help"""
