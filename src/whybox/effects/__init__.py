"""How does a feature act?"""
