"""Column types: conversion of tables to Polars, and type inference for untyped text.

A declared type is never inferred again, text is converted only where no information is lost, and
real ambiguity raises a ValueError that names the option that settles it. `inference.py` is the
entry point.
"""
