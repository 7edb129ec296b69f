"""Experiments that are made of several runs, each with its report."""
