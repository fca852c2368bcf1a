"""Temporal response functions (TRFs) to attended and ignored speech.

``study.py`` runs the whole analysis. A *role* is "attended" or "ignored".
"""
