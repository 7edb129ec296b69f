"""Measurements. From the root: python -m benchmarks.FOLDER.SCRIPT --data DATA"""
