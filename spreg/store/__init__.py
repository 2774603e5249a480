"""The stored form of every object, which files and pickles share.

It lies under all other layers, and finds their classes by name when they are first needed.
"""
